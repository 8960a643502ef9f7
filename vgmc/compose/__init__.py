"""Composers, and the labeller that reads the mood of music."""
