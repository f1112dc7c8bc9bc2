"""Results, and their tables, summaries and plots."""
