"""One package for each outside system. None imports another."""
