"""The published music checkpoint of the thesis, once imported, as a composer."""
