"""Valence and arousal: types, curves, and the pipeline from a reading to the music."""
