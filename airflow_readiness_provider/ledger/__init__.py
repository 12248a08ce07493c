"""The append-only record of an asset: a log for each partition and one for the asset, and the port of a store."""
