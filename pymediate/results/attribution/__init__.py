"""The result of `attribute`: its questions, summary and plots."""
