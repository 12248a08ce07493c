"""DuckDB as the engine that reads files and frames, builds rows and runs gates."""
