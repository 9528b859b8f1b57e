"""The audit of one graph: how good its predictions are, and what in it to doubt."""
