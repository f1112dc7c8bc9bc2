"""R's `set.seed(s); mediate(...)`, draw for draw, without R."""
