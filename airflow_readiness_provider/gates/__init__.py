"""Runs a contract's gates on a staged version. An engine measures in a few scans, and Python compares."""
