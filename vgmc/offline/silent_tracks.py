"""Explains why tracks that a render or a redo was asked for have no notes."""

from collections import defaultdict
from collections.abc import Collection

from vgmc.score.notes import Track
from vgmc.settings.parameters import DEFAULTS, Settings


def describe_silent_tracks(tracks: Collection[Track], settings: Settings) -> str:
    """Return a sentence for each cause, with its remedy, that names the `tracks` which it silences."""
    tracks_by_cause = defaultdict(list)
    for track in Track:
        if track in tracks:
            tracks_by_cause[_find_cause(track, settings)].append(track)
    return " ".join(f"No notes in {', '.join(names)}: {cause}." for cause, names in tracks_by_cause.items())


def _find_cause(track: Track, settings: Settings) -> str:
    track_settings = settings.tracks[track]
    defaults = DEFAULTS.tracks[track]
    solo_tracks = [name for name in settings.active_tracks if settings.tracks[name].solo]
    if track_settings.mute:
        return "muted. Add --set tracks.NAME.mute=off"
    if solo_tracks and track not in solo_tracks:
        return f"silenced by the solo on {', '.join(solo_tracks)}. Add --set tracks.{solo_tracks[0]}.solo=off"
    if track_settings.gain <= 0:
        return "the gain is 0. Raise tracks.NAME.gain"
    pitch_range = (track_settings.low, track_settings.high)
    if pitch_range != (defaults.low, defaults.high) and (track == Track.DRUMS or pitch_range[1] - pitch_range[0] < 11):
        return "no composed note lies between tracks.NAME.low and tracks.NAME.high. Widen that range"
    return (
        f"the composer {settings.composer} starts none there, in the style {settings.style} and at that mood."
        " Try a longer span, a higher arousal, or another style or --seed"
    )
