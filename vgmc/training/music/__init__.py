"""Training the Music Transformer and its mood labeller."""
