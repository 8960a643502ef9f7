"""OSC and MIDI input, and OSC output, for the live engine."""
