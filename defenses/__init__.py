"""One file or folder per defense. ``yaml/registry.yaml`` gives them their names."""
