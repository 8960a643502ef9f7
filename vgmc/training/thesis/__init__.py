"""Converting the published music checkpoint of the thesis."""
