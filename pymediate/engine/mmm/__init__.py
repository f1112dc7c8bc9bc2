"""Many exposures, mediators and outcomes: the two stages, their paths and their uncertainty."""
