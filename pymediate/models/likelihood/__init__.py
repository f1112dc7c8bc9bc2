"""Maximum likelihood for any model whose parameters are linear indices and a few extras."""
