"""Turns composed passages into timed MIDI: sequencing, expression, ports, synchronisation and takes."""
