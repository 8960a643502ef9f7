"""The devices, models and files that the pickers offer."""

from contextlib import suppress

from vgmc.compose.registry import list_composer_names
from vgmc.errors import UserError
from vgmc.models import store
from vgmc.models.store import get_download_hint
from vgmc.perform.rtmidi_backend import list_ports
from vgmc.score.primer import MIDI_SUFFIXES, list_primer_names, load_primer
from vgmc.settings.parameters import Settings
from vgmc.vision.source import IMAGE_SUFFIXES, VIDEO_SUFFIXES

# The parameters that take a file, with the suffixes that their pickers list.
FILE_SUFFIXES = {
    "source": (*VIDEO_SUFFIXES, *IMAGE_SUFFIXES, ".csv"),
    "primer": MIDI_SUFFIXES,
    "theme": MIDI_SUFFIXES,
    "soundfont": (".sf2",),
    "ca_file": (".pem", ".crt"),
}
_PROGRESSIONS = {
    "Am F C G": "one chord a bar",
    "Dm7 G7 | Cmaj7": "with bar lines, one or two",
    "i VI III VII": "numerals follow the key",
}


def list_parameter_choices(name: str, settings: Settings) -> dict[str, str]:
    """Map each available value of the parameter `name` to a description. Listing devices can block."""
    with suppress(UserError):
        match name.rpartition(".")[2]:
            case "source":
                return _list_sources()
            case "primer" | "theme":
                return dict.fromkeys(list_primer_names(), "")
            case "chords":
                return {
                    "auto": "the composer chooses",
                    "keyboard": "follow the chord held on a MIDI input",
                } | _PROGRESSIONS
            case "composer":
                return dict.fromkeys(list_composer_names(), "")
            case "vision":
                return {"auto": get_download_hint()} | dict.fromkeys(store.list_models("vision"), "")
            case "midi_in":
                return dict.fromkeys(["off", *list_ports(settings.midi_api)[0]], "")
            case "monitor_device":
                from vgmc.audio.output_device import list_output_devices

                return dict.fromkeys(list_output_devices(), "")
            case "port" | "midi_out" | "clock_port":
                return dict.fromkeys(list_ports(settings.midi_api)[1], "")
    return {}


def _list_sources() -> dict[str, str]:
    from vgmc.vision.inputs.camera import list_cameras  # deferred, because these load OpenCV
    from vgmc.vision.inputs.screen import list_screens

    sources = {"demo": "a synthetic video"} | {f"camera:{camera.name}": "" for camera in list_cameras()}
    with suppress(UserError):
        sources |= {f"screen:{number}": "{} × {}".format(*size) for number, size in enumerate(list_screens(), 1)}
    return sources | {"none": "set the mood manually", "osc": "follow another vgmc"}


def describe_primer(name_or_path: str) -> str:
    """Return the key, tempo and metre of a primer. Raises UserError if it cannot be loaded."""
    primer = load_primer(name_or_path)
    return f"{primer.key!s:9} {primer.bpm:3.0f} BPM  {primer.metre}"
