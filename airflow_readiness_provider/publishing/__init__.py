"""Stage, gate and commit a partition, or adopt one that exists."""
