"""Generates the parameter reference, docs/parameters.md."""

from vgmc.score.notes import Track
from vgmc.settings.parameters import PARAMETERS, Parameter, Scope

_HEADINGS = {
    Scope.SESSION: "Override and seed",
    Scope.MUSIC: "Mood and music",
    Scope.ROUTING: "MIDI routing and sync",
    Scope.DEVICE: "Devices and ports",
}
_INTRODUCTION = """\
# Parameters

Set one with `--set NAME=VALUE`, in a [preset](presets.md), on the [screen](screen.md) or over [OSC](osc.md).
The order of precedence is flags, `--set`, the preset, then the defaults. OSC and controllers cannot change the
parameters under "Devices and ports". TRACK is drums, piano, strings, bass, guitar or, with
`melody_track: separate`, melody.
`vgmc presets --parameters` lists them in a terminal, and with `--markdown` writes this page.
"""


def build_sections() -> dict[str, list[tuple[str, str, str, str]]]:
    """Map each heading to rows of name, default, valid values and description. The tracks share a row."""
    return {
        heading: list(
            dict.fromkeys(_build_row(parameter) for parameter in PARAMETERS.values() if parameter.scope is scope)
        )
        for scope, heading in _HEADINGS.items()
    }


def format_markdown() -> str:
    lines = [_INTRODUCTION]
    for heading, rows in build_sections().items():
        lines += [f"## {heading}\n", "| Name | Default | Values | Meaning |", "|---|---|---|---|"]
        lines += [f"| `{name}` | {default} | {values} | {meaning} |" for name, default, values, meaning in rows]
        lines.append("")
    return "\n".join(lines)


def _build_row(parameter: Parameter) -> tuple[str, str, str, str]:
    name = parameter.name
    variants = [parameter]
    if name.startswith("tracks."):
        field_name = name.rpartition(".")[2]
        name = f"tracks.TRACK.{field_name}"
        variants = [PARAMETERS[f"tracks.{track}.{field_name}"] for track in Track]
    defaults = dict.fromkeys(variant.format(variant.default) for variant in variants)
    return name, ", ".join(defaults), parameter.describe(), parameter.help
