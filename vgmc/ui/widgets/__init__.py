"""The panels and status lines of the main screen."""
