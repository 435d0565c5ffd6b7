"""Random valid models, and ways to break them."""
