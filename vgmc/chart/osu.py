"""The .osu text format, for 4-key mania charts."""

import math
import re
from collections import defaultdict
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

import numpy as np

from vgmc.chart.beat_grid import MAX_BPM, MIN_BPM, Tempo
from vgmc.chart.difficulty import compute_star_rating
from vgmc.chart.encoding import HIT_DTYPE, KEY_COUNT
from vgmc.errors import UserError
from vgmc.files import read_text

_MANIA_MODE = 3
_PLAYFIELD_WIDTH = 512
_TAP_FLAG = 1
_HOLD_FLAG = 128
_OMIT_BAR_LINE_FLAG = 8
_MAX_FILE_BYTES = 16 * 2**20
_MAX_NUMBER = 2**31


class UnsupportedModeError(UserError):
    """A valid chart for a game mode other than 4-key mania."""


@dataclass(frozen=True, eq=False)
class Chart:
    hits: np.ndarray  # of HIT_DTYPE, in time order
    tempos: tuple[Tempo, ...]
    audio_name: str
    _: KW_ONLY
    title: str = ""
    artist: str = ""
    version: str = ""  # the difficulty's name


def format_osu(chart: Chart) -> str:
    title = _sanitize_text(chart.title) or "Untitled"
    artist = _sanitize_text(chart.artist) or "Unknown artist"
    overall_difficulty = f"{min(9, 5 + 0.8 * compute_star_rating(chart.hits)):.1f}"
    sections = {
        "General": [f"AudioFilename: {_sanitize_text(chart.audio_name)}", "AudioLeadIn: 0", "Countdown: 0", "Mode: 3"],
        "Metadata": [
            *(f"Title:{title}", f"TitleUnicode:{title}", f"Artist:{artist}", f"ArtistUnicode:{artist}"),
            *("Creator:vgmc", f"Version:{_sanitize_text(chart.version)}", "Tags:vgmc generated"),
        ],
        "Difficulty": [
            *(
                f"HPDrainRate:{overall_difficulty}",
                f"CircleSize:{KEY_COUNT}",
                f"OverallDifficulty:{overall_difficulty}",
            ),
            *("ApproachRate:5", "SliderMultiplier:1.4", "SliderTickRate:1"),
        ],
        "TimingPoints": [_format_timing_point(tempo) for tempo in chart.tempos],
        "HitObjects": [_format_hit_object(*hit) for hit in chart.hits.tolist()],
    }
    blocks = ["\r\n".join([f"[{name}]", *lines]) for name, lines in sections.items()]
    return "\r\n\r\n".join(["osu file format v14", *blocks]) + "\r\n"


def read_osu(path: Path) -> Chart:
    sections: dict[str, list[str]] = defaultdict(list)
    section = ""
    for line in map(str.strip, re.split(r"[\r\n]", read_text(path, "chart", _MAX_FILE_BYTES))):
        if heading := re.fullmatch(r"\[(\w+)\]", line):
            section = heading[1].lower()
        elif line and not line.startswith("//"):
            sections[section].append(line)
    pairs = (line.partition(":") for name in ("general", "metadata", "difficulty") for line in sections[name])
    properties = defaultdict(str, {name.strip().lower(): value.strip() for name, _, value in pairs})
    if not properties["audiofilename"]:
        raise UserError(f"{path} is not an osu! chart, as it names no audio. Save it again in osu!'s editor.")
    try:
        if (
            _parse_number(properties["mode"] or "0") != _MANIA_MODE
            or _parse_number(properties["circlesize"]) != KEY_COUNT
        ):
            raise UnsupportedModeError(f"{path} is not a 4-key mania chart. Choose one that is.")
        tempos = [tempo for line in sections["timingpoints"] if (tempo := _parse_timing_point(line.split(",")))]
        hits = np.array([_parse_hit_object(line.split(",")) for line in sections["hitobjects"]], HIT_DTYPE)
    except (ValueError, IndexError) as error:
        raise UserError(f"{path} is truncated or corrupt ({error}). Download or save it again.") from error
    if not tempos or not len(hits):
        raise UserError(f"{path} has no {'notes' if tempos else 'usable tempo'}. Choose a finished chart.")
    tempos.sort(key=lambda tempo: tempo.seconds)
    hits = hits[np.argsort(hits["ms"], kind="stable")]
    return Chart(
        hits,
        tuple(tempos),
        properties["audiofilename"],
        title=properties["title"],
        artist=properties["artist"],
        version=properties["version"],
    )


def _sanitize_text(text: str) -> str:
    """Return `text` on one line and without `//`, so that it cannot start a section or a comment."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return re.sub("/(?=/)", "/ ", printable).strip()[:255]


def _format_timing_point(tempo: Tempo) -> str:
    effects = _OMIT_BAR_LINE_FLAG if tempo.beat_index else 0
    ms = round(tempo.seconds * 1000, 3)
    return f"{ms:.12g},{60_000 / tempo.bpm:.12g},{tempo.beats_per_bar},1,0,30,1,{effects}"


def _format_hit_object(ms: int, key: int, end_ms: int) -> str:
    type_flags = _HOLD_FLAG if end_ms > ms else _TAP_FLAG
    end = f"{end_ms}:" if end_ms > ms else ""
    return f"{(2 * key + 1) * _PLAYFIELD_WIDTH // (2 * KEY_COUNT)},192,{ms},{type_flags},0,{end}0:0:0:0:"


def _parse_number(text: str) -> float:
    if not abs(number := float(text)) < _MAX_NUMBER:
        raise ValueError(f"{text.strip()[:20]} is out of range")
    return number


def _parse_timing_point(fields: list[str]) -> Tempo | None:
    """Return None for an inherited point or an out-of-range tempo, which only set the scroll speed."""
    beat_ms = float(fields[1])
    if not 60_000 / MAX_BPM <= beat_ms <= 60_000 / MIN_BPM:
        return None
    beats_per_bar = int(_parse_number(fields[2])) if len(fields) > 2 else 4
    return Tempo(_parse_number(fields[0]) / 1000, 60_000 / beat_ms, beats_per_bar if beats_per_bar > 0 else 4)


def _parse_hit_object(fields: list[str]) -> tuple[int, int, int]:
    x, _, ms, type_flags = map(_parse_number, fields[:4])
    end_ms = _parse_number(fields[5].split(":")[0]) if int(type_flags) & _HOLD_FLAG else ms
    return round(ms), min(KEY_COUNT - 1, max(0, math.floor(x * KEY_COUNT / _PLAYFIELD_WIDTH))), round(max(ms, end_ms))
