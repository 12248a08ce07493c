"""Data as this package describes it: column types and their exact conversions, file formats, and sets of rows."""
