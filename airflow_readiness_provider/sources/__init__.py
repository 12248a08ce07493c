"""Adapters that gather evidence on inputs, and read the pinned ones."""
