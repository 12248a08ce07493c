"""What needs attention over all assets, and the actions that mend it."""
