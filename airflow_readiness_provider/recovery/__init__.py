"""Putting things right: promote, roll back, recompute, sweep, collect garbage and repair a ledger."""
