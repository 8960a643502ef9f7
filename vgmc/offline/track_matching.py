"""Finds vgmc's tracks in a MIDI file whose tracks a DAW has renamed, reordered or added to."""

import re
from collections.abc import Sequence

import mido

from vgmc.score.notes import CHANNELS, STYLE_PROGRAMS, Track

_EVIDENCE_LEVEL_COUNT = 4


def match_tracks(midi_tracks: Sequence[mido.MidiTrack], tracks: Sequence[Track]) -> dict[Track, list[int]]:
    """Return each track's candidate indices in `midi_tracks`: one if identified, none if missing, more if ambiguous.

    Stronger evidence claims a MIDI track first, so an added track on the piano's channel does not displace `Piano`.
    """
    evidence = [{track: _collect_evidence(midi_track, track, tracks) for track in tracks} for midi_track in midi_tracks]
    matches: dict[Track, list[int]] = {track: [] for track in tracks}
    unclaimed = set(range(len(midi_tracks)))
    for level in range(_EVIDENCE_LEVEL_COUNT):
        for track in tracks:
            candidates = [index for index in sorted(unclaimed) if evidence[index][track][level]]
            if candidates and not matches[track]:
                strongest = max(evidence[index][track] for index in candidates)
                matches[track] = [index for index in candidates if evidence[index][track] == strongest]
                unclaimed -= set(matches[track])
    return matches


def _collect_evidence(
    midi_track: mido.MidiTrack, track: Track, tracks: Sequence[Track]
) -> tuple[bool, bool, bool, bool]:
    """Return the tests that `midi_track` is `track`, strongest first."""
    words = re.findall(r"[a-z]+", midi_track.name.lower())
    channels = {message.channel + 1 for message in midi_track if message.type == "note_on"}
    programs = {message.program for message in midi_track if message.type == "program_change"}
    has_channel = channels == {CHANNELS[track]}
    return (
        midi_track.name.lower().strip(" \0") == track,
        has_channel and bool(programs) and programs <= {row[track] for row in STYLE_PROGRAMS.values()},
        set(words) & set(tracks) == {track},
        has_channel and not programs,
    )
