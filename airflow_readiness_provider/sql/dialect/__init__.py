"""Translates DuckDB's SQL for another engine, so that it keeps its meaning or is refused."""
