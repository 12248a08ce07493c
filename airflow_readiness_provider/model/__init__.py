"""Frozen values and pure functions: contracts, time, verdicts, pins and ledger entries."""
