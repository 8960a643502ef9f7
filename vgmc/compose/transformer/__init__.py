"""The mood-conditioned Music Transformer, as it plays."""
