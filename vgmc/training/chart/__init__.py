"""Training and evaluation of the chart model."""
