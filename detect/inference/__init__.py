"""One predictor for every model."""
