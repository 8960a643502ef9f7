"""The headings, order and labels of the settings editor. A parameter that is not listed appears under "Other"."""

from vgmc.score.notes import Track
from vgmc.settings.parameters import PARAMETERS, Settings

_GROUPS = {
    "Music": {
        "style": "Style",
        "tempo": "Tempo",
        "key": "Key",
        "metre": "Metre",
        "chords": "Chords",
        "primer": "Primer",
        "theme": "Theme",
        "melody_track": "Melody played by",
        "quantize": "Changes start on",
    },
    "Speakers": {
        "monitor": "Speakers",
        "monitor_volume": "Volume",
        "monitor_device": "Output device",
        "soundfont": "SoundFont",
    },
    "Video": {
        "source": "Source",
        "repeat": "Loop the file",
        "audio": "Sound to analyse",
        "vision": "Vision model",
        "region": "Crop",
        "calibration": "Calibration",
        "smoothing": "Smoothing",
        "ca_file": "Stream certificates",
    },
    "When the music changes": {
        "follow": "Follow",
        "min_change": "Minimum distance",
        "max_drift": "Maximum drift",
        "min_duration": "Minimum interval",
        "percentile": "Step percentile",
        "transition": "Transition",
    },
    "Override": {
        "valence": "Valence",
        "arousal": "Arousal",
        "override_mix": "Mix with the video",
        "override_timeout": "Release after",
        "override_release": "Release time",
    },
    "Composer": {
        "composer": "Composer",
        "temperature": "Randomness",
        "guidance": "Mood strength",
        "primer_start": "Primer's first bar",
        "primer_bars": "Primer's length",
        "seed": "Random seed",
    },
    "Expression": {
        "humanize": "Humanize",
        "velocity_shaping": "Accents and phrasing",
        "swells": "Swells",
        "sustain_pedal": "Piano pedal",
        "dynamics_cc": "Dynamics CC",
        "expression_cc": "Expression CC",
        "brightness_cc": "Brightness CC",
    },
    "Sync": {
        "sync": "Clock source",
        "latency_ms": "Latency compensation",
        "send_clock": "Send MIDI clock",
        "clock_port": "Clock output",
    },
    "MIDI": {
        "midi_in": "Inputs",
        "midi_out": "Output",
        "mappings": "Controller mappings",
        "one_port": "One port for all tracks",
        "send_programs": "Send programs",
        "drum_map": "Drum map",
        "name": "Port name prefix",
        "midi_api": "MIDI system",
        "chord_markers": "Chord markers in files",
        "section_markers": "Section markers in files",
    },
    "OSC": {"osc_in": "Receive on", "osc_out": "Send to", "osc_notes": "Send notes"},
    "Unattended use": {"hours": "Opening hours", "idle": "Stop when idle for"},
}
_TRACK_LABELS = {
    "gain": "Level",
    "low": "Lowest note",
    "high": "Highest note",
    "delay_ms": "Delay",
    "channel": "MIDI channel",
    "volume": "Volume (CC 7)",
    "port": "MIDI output",
}


def build_parameter_groups(settings: Settings) -> dict[str, dict[str, str]]:
    """Map each heading to its parameters' names and labels. Only the active tracks of `settings` have a group."""
    groups = {heading: dict(labels) for heading, labels in _GROUPS.items()}
    listed_names = {name for labels in groups.values() for name in labels}
    for name in PARAMETERS:
        *path, field_name = name.split(".")
        label = field_name.replace("_", " ").capitalize()
        if path and Track(path[1]) in settings.active_tracks:
            groups.setdefault(f"{path[1].title()} track", {})[name] = _TRACK_LABELS.get(field_name, label)
        elif not path and name not in listed_names:
            groups.setdefault("Other", {})[name] = label
    return groups
