"""Rhythm-game charts from audio, after Lee and Jeong's AutoOsu."""
