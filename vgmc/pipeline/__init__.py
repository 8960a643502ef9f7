"""What the live engine and offline rendering share. Nothing here reads a clock."""
