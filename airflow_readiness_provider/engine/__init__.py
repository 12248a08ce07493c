"""DuckDB as the engine that builds rows and runs gates on the worker."""
