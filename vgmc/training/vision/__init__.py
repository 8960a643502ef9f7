"""Training of vision estimators."""
