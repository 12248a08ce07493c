"""Gates: parsed into terms, measured by an engine in few scans, and compared in Python."""
