"""R's formula language, translated into terms that patsy evaluates."""
