"""Delta and Iceberg tables as inputs, read without an engine."""
