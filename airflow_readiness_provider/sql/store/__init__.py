"""The common part of a store whose versions are rows in a database that also runs the gates."""
