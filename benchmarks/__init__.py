"""Timings, side by side with DeepRobust and with dense references. See docs/performance.md."""
