"""Audio synthesis, devices, decoding and analysis."""
