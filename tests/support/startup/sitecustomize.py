"""Runs first in each Python process that a test starts. conftest.py says why."""

import gc

gc.set_threshold(50_000)
