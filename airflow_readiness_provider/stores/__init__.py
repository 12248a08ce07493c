"""Adapters for staging, the ledger and the swap."""
