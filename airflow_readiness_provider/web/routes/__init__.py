"""The routes under /api/v1. Each one's docstring is its description in the OpenAPI document."""
