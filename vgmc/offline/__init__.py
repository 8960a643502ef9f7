"""Offline rendering: the live pipeline on a simulated clock, with lookahead at the video's cuts."""
