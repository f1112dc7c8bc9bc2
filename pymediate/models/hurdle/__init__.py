"""Two-part models: whether a response is off its limit, and if so by how much."""
