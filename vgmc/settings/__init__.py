"""Parameters, their value types, controller mappings and presets."""
