"""Delta and Iceberg tables that list the live files of a folder or S3 store."""
