"""The stores under load: `soak` and `scaling`."""
