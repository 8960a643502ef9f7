"""Writes the project and the track template: python reaper/build.py"""

from pathlib import Path
from textwrap import indent

from vgmc.score.notes import CHANNELS, DEFAULT_TRACKS, Track

# These formats cannot store a port's name, so each track takes its own channel from all MIDI inputs.
ALL_MIDI_INPUTS = 5088


def format_track(track: Track) -> str:
    return f"""<TRACK
  NAME "vgmc {track.title()}"
  VOLPAN 1 0 -1 -1 1
  MUTESOLO 0 0 0
  REC 1 {ALL_MIDI_INPUTS + CHANNELS[track]} 1 0 0 0 0 0
  NCHAN 2
  FX 1
  MIDI_INPUT_CHANMAP 0
  MIDIOUT -1
  MAINSEND 1 0
>
"""


def build_files() -> dict[str, bytes]:
    tracks = "".join(map(format_track, DEFAULT_TRACKS))
    project = f'<REAPER_PROJECT 0.1 "6.0" 0\n  TEMPO 120 4 4\n{indent(tracks, "  ")}>\n'
    return {"vgmc.RPP": project.encode(), "vgmc.RTrackTemplate": tracks.encode()}


if __name__ == "__main__":
    for name, content in build_files().items():
        Path(__file__).with_name(name).write_bytes(content)
