"""Stores that keep versions as Parquet files, and the ledger as JSON files beside them."""
