"""Writing CarbonData."""
