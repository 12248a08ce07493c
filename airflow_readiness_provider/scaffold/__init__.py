"""What helps to write a contract: a first draft from a sample, and a schema for editors."""
