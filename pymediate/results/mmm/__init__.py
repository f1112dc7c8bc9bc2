"""The tables, summaries and plots of a many-to-many-to-many analysis."""
