"""Many-to-many-to-many mediation: the call, its result and its scikit-learn estimator."""
