"""Response classes of two binary exposures (Luo, Li, Wang, Wei and Geng)."""
