"""Time: partitions and their keys, durations, which partitions a run is for, and which rows belong to one."""
