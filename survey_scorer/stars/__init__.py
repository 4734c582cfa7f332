"""Which star a spectrum is of: names, positions, grouping and known planets."""
