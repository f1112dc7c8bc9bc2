"""Mixed models, whose coefficients vary by group."""
