"""Networks in torch, their data, training, evaluation and export."""
