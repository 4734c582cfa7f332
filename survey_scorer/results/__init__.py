"""The output folder: its lock, ledger, store, catalogues and records, and their upkeep."""
