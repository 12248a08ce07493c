"""Reads CSV, JSON Lines, Parquet and frames into DuckDB, with every value exact or refused."""
