"""What the stores that keep rows in a database share."""
