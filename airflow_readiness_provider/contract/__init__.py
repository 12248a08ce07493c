"""What users write: a contract with its asset, store, dependencies and gates, and the checks made when it loads."""
