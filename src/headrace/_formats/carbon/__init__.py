"""Apache CarbonData, format V3."""
