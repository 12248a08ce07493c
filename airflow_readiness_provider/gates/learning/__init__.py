"""The gates that learn what is usual from earlier partitions."""
