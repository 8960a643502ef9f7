"""Tempo and transport synchronisation with a DAW. Except for Link, no clock is read: times are arguments."""
