"""Measures what a composer writes, against the corpus."""
