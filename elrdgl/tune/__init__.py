"""A search for a defense's settings that sees validation nodes only."""
