"""The ways into the frameworks. Each module imports its own, and nothing else in headrace does."""
