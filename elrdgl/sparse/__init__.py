"""Sparse arithmetic. Only this package has code for a particular device."""
