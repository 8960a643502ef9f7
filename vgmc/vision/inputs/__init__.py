"""Frame inputs: files, streams, cameras, screens and the demo."""
