"""Converts a score to a REAPER project: its tracks, tempo map and markers, with the video and a guide mix."""

import io
import re
import wave
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

import mido

from vgmc.errors import UserError
from vgmc.redaction import CONTROL_CHARACTERS, quote_value, sanitize_text

_QUOTES = "\"'`"
_TIMEBASE_SECONDS = "BEAT 0"  # a tempo edit neither moves nor stretches such an item
_SQUARE_SHAPE = 1  # the tempo holds until the next point
_SETS_METRE_FLAG = 1
_ALL_NOTES_OFF = "b0 7b 00"  # REAPER ends each MIDI source with it, which sets the source's length


@dataclass(frozen=True, kw_only=True)
class MediaItem:
    """A file that gets its own track, and plays from time 0."""

    track_name: str
    source_type: str  # VIDEO or WAVE
    path: Path
    seconds: float
    volume: float = 1.0


@dataclass(frozen=True, kw_only=True)
class _TempoPoint:
    tick: int
    seconds: float
    tempo: int  # microseconds per quarter note, in any metre
    metre: tuple[int, int] | None  # None unless it is set here

    def convert_to_seconds(self, tick: int, ticks_per_beat: int) -> float:
        return self.seconds + mido.tick2second(tick - self.tick, ticks_per_beat, self.tempo)


def build_guide_item(path: Path, written_path: Path) -> MediaItem:
    """Return the item for the WAV file that is now at `written_path`, and will be at `path`."""
    with wave.open(str(written_path)) as file:
        seconds = file.getnframes() / file.getframerate()
    return MediaItem(track_name="guide mix", source_type="WAVE", path=path, seconds=seconds)


def build_video_item(path: Path, default_seconds: float, volume: float) -> MediaItem:
    """Return the item for the video at `path`. It lasts `default_seconds` if the file states no duration."""
    from vgmc.vision.inputs.decoder import VideoFile

    seconds = VideoFile(path).duration or default_seconds
    return MediaItem(track_name="video", source_type="VIDEO", path=path, seconds=seconds, volume=volume)


def format_media_path(path: Path, project_path: Path) -> str:
    """Return `path` relative to the project, so that they can move together. Raises UserError if it is unquotable."""
    target = path.parent.resolve() / path.name
    directory = project_path.resolve().parent
    if target.anchor == directory.anchor:
        target = target.relative_to(directory, walk_up=True)
    text = target.as_posix()
    if all(quote in text for quote in _QUOTES) or CONTROL_CHARACTERS.search(text) or "\n" in text:
        raise UserError(
            f"A REAPER project cannot refer to {quote_value(text)}: a path must not contain a control character,"
            " or all three of \" ' and `. Rename the file or its directory."
        )
    return text


def format_project(score: bytes, media_items: Iterable[MediaItem], project_path: Path) -> bytes:
    """Return the project for the MIDI file `score`, with a track for each of `media_items` above its own tracks."""
    file = mido.MidiFile(file=io.BytesIO(score))
    ticks_per_beat = file.ticks_per_beat
    timed_messages = (timed for track in file.tracks for timed in _iter_timed_messages(track) if timed[1].is_meta)
    meta_messages = sorted(timed_messages, key=lambda timed: timed[0])
    points = [_TempoPoint(tick=0, seconds=0.0, tempo=mido.bpm2tempo(120), metre=(4, 4))]
    marker_lines: list[str] = []
    for tick, message in meta_messages:
        seconds = points[-1].convert_to_seconds(tick, ticks_per_beat)
        if message.type in ("set_tempo", "time_signature") and tick > points[-1].tick:
            points.append(replace(points[-1], tick=tick, seconds=seconds, metre=None))
        if message.type == "set_tempo":
            points[-1] = replace(points[-1], tempo=message.tempo)
        elif message.type == "time_signature":
            points[-1] = replace(points[-1], metre=(message.numerator, message.denominator))
        elif message.type == "marker":
            marker_lines.append(f"MARKER {len(marker_lines) + 1} {seconds:.12f} {_quote(_decode(message.text))} 0")
    end_tick = meta_messages[-1][0]
    end_seconds = points[-1].convert_to_seconds(end_tick, ticks_per_beat)
    numerator, denominator = points[0].metre or (4, 4)
    lines = [f"TEMPO {mido.tempo2bpm(points[0].tempo):.10f} {numerator} {denominator}"]
    lines += _format_block("TEMPOENVEX", ["ACT 1 -1", "DEFSHAPE 1 -1 -1", *map(_format_tempo_point, points)])
    lines += marker_lines
    for item in media_items:
        file_line = f"FILE {_quote(format_media_path(item.path, project_path))}"
        item_lines = [_TIMEBASE_SECONDS, f"NAME {_quote(item.path.name)}"]
        item_lines += _format_block(f"SOURCE {item.source_type}", [file_line])
        lines += _format_track(item.track_name, item.volume, item.seconds, item_lines)
    for track in file.tracks:
        if any(not message.is_meta for message in track):
            name = _decode(track.name)
            source_lines = [f"HASDATA 1 {ticks_per_beat} QN", *_format_midi_events(track, end_tick)]
            item_lines = [f"NAME {_quote(name)}", *_format_block("SOURCE MIDI", source_lines)]
            lines += _format_track(name, 1.0, end_seconds, item_lines)
    return "".join(f"{line}\n" for line in _format_block('REAPER_PROJECT 0.1 "6.0" 0', lines)).encode()


def _iter_timed_messages(track: mido.MidiTrack) -> Iterator[tuple[int, mido.Message]]:
    return zip(accumulate(message.time for message in track), track, strict=True)


def _decode(text: str) -> str:
    """Decode a meta event's text as UTF-8. mido returns one character for each byte."""
    return text.encode("latin-1").decode(errors="replace")


def _quote(text: str) -> str:
    """Return `text` as one token. The format has no escapes: like REAPER, replace ` if all three quotes occur."""
    text = sanitize_text(re.sub(r"[\r\n]+", " ", text))
    quote = next((quote for quote in _QUOTES if quote not in text), "`")
    return quote + text.replace(quote, "'") + quote


def _format_block(header: str, lines: Iterable[str]) -> list[str]:
    return [f"<{header}", *(f"  {line}" for line in lines), ">"]


def _format_tempo_point(point: _TempoPoint) -> str:
    line = f"PT {point.seconds:.12f} {mido.tempo2bpm(point.tempo):.10f} {_SQUARE_SHAPE}"
    if point.metre is None:
        return line
    numerator, denominator = point.metre
    return f"{line} {denominator << 16 | numerator} 0 {_SETS_METRE_FLAG}"


def _format_track(name: str, volume: float, seconds: float, item_lines: list[str]) -> list[str]:
    """Return a track with one item, which starts at 0 and lasts `seconds`."""
    item = _format_block("ITEM", ["POSITION 0", f"LENGTH {seconds:.12f}", "LOOP 0", *item_lines])
    return _format_block("TRACK", [f"NAME {_quote(name)}", f"VOLPAN {volume:g} 0 -1 -1 1", "MAINSEND 1 0", *item])


def _format_midi_events(track: mido.MidiTrack, end_tick: int) -> Iterator[str]:
    """Yield a line for each channel message: the ticks since the previous line, then three bytes."""
    previous_tick = 0
    for tick, message in _iter_timed_messages(track):
        if hasattr(message, "channel") and not message.is_meta:
            yield f"E {tick - previous_tick} {bytes(message.bytes()).ljust(3, b'\0').hex(' ')}"
            previous_tick = tick
    yield f"E {end_tick - previous_tick} {_ALL_NOTES_OFF}"
