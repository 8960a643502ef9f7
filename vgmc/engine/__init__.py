"""The live engine. Start at `engine.py`."""
