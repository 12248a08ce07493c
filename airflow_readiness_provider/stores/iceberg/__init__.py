"""The Iceberg store, with all work done by Trino."""
