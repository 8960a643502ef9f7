"""Notes, bars, keys and chords; MIDI files and primers."""
