"""The worker processes. A worker is named after the module that holds its `main`, and imports its libraries there."""
