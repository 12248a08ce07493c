"""The language of gates and conditions: parses an expression into terms, and computes a rule from their values."""
