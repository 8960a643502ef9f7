"""Video sources, and the estimation of valence and arousal from their frames."""
