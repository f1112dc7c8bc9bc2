"""The R environment, the R scripts that the tests compare with, and their stored outputs."""
