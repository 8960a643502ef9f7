"""The checks of `vgmc doctor`. Each runs the code that live playback runs, so it fails with the same errors."""
