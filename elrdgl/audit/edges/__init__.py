"""Which edges look planted, and why."""
