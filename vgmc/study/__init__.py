"""Listening studies, after Zumerle (2023): stimulus preparation, RankTrace annotation and the statistical report."""
