"""An open asset, and what readers ask of it: its status, its rows, and whether they are stale."""
