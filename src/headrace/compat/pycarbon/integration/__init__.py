"""Where pycarbon keeps its PyTorch loader."""
