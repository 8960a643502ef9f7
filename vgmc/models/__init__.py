"""Finding and loading models, with the shipped weights and their cards."""
