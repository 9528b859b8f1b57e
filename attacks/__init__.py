"""One file or folder per attack, and what they share. ``yaml/registry.yaml`` names them."""
