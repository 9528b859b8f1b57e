"""Grids: every attack against every defense, on every dataset, from one YAML file."""
