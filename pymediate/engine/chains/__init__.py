"""Integration over mediators that affect one another, in the order of a problem."""
