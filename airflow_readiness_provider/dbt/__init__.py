"""Builds and tests one dbt model in a scratch schema, by calling dbt's executable."""
