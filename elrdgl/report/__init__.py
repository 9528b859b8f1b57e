"""From results to tables, plots and one page."""
