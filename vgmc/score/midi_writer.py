"""Writes type 1 MIDI files. Events are encoded incrementally, so a take of hours is small and quick to save."""

from collections.abc import Iterable
from pathlib import Path

from mido import MetaMessage, bpm2tempo
from mido.midifiles.meta import encode_variable_int

from vgmc.files import write_atomically
from vgmc.score.harmony import Key
from vgmc.score.notes import CHANNELS, DEFAULT_TRACKS, PROGRAMS, STYLE_PROGRAMS, SUSTAIN_CC, Metre, Note, Style, Track

TICKS_PER_BEAT = 960
CHORD_MARKER_PREFIX = "chord "
_MAX_DELTA_TICKS = 0x0FFFFFFF  # the format allows four bytes
_PENDING_TICKS = 16 * TICKS_PER_BEAT  # longer than any bar, since a truncated bar is detected only at its end


def beats_to_ticks(beats: float) -> int:
    return round(beats * TICKS_PER_BEAT)


class _TrackChunk:
    def __init__(self, data: bytes = b"", tick: int = 0) -> None:
        self.data = bytearray(data)
        self.tick = tick

    def add(self, tick: int, message: Iterable[int]) -> None:
        while tick - self.tick > _MAX_DELTA_TICKS:  # a track that is silent for a day or two
            self.add(self.tick + _MAX_DELTA_TICKS, MetaMessage("text").bytes())
        self.data.extend((*encode_variable_int(max(0, tick - self.tick)), *message))
        self.tick = max(tick, self.tick)

    def serialize(self, final_events: Iterable[tuple[int, Iterable[int]]], end_tick: int) -> bytes:
        """Return the chunk's bytes, ended at `end_tick` after `final_events`. The chunk itself is not modified."""
        tail = _TrackChunk(tick=self.tick)
        for tick, message in (*final_events, (end_tick, MetaMessage("end_of_track").bytes())):
            tail.add(tick, message)
        return b"MTrk" + (len(self.data) + len(tail.data)).to_bytes(4) + self.data + tail.data


class ScoreWriter:
    """Writes a conductor track and one named track for each of DEFAULT_TRACKS, and for any other that gets an event.

    Add each track's events in time order."""

    def __init__(self, seed: int | None = None) -> None:
        self._conductor = _TrackChunk()
        self._conductor.add(0, MetaMessage("track_name", name="vgmc").bytes())
        if seed is not None:
            self._conductor.add(0, MetaMessage("text", text=f"vgmc seed {seed}").bytes())
        self._pending_events: list[tuple[int, list[int]]] = []
        self._tracks = {track: _TrackChunk() for track in DEFAULT_TRACKS}
        self._initial_programs = PROGRAMS
        self._programs = PROGRAMS
        self._sounding: dict[Track, set[int]] = {track: set() for track in Track}
        self._controls: dict[tuple[Track, int], int] = {}
        self._tempo: int | None = None
        self._metre: Metre | None = None
        self._key: str | None = None
        self._barline_tick = 0

    def set_tempo(self, beat: float, bpm: float) -> None:
        if bpm2tempo(bpm) != self._tempo:
            self._tempo = bpm2tempo(bpm)
            self._add_meta_event(beats_to_ticks(beat), MetaMessage("set_tempo", tempo=self._tempo))

    def add_barline(self, beat: float, metre: Metre, key: Key | None = None) -> None:
        """Add a bar line at `beat`. If it truncates the previous bar, that bar gets its own time signature."""
        tick = beats_to_ticks(beat)
        partial_bar_ticks = (tick - self._barline_tick) % beats_to_ticks((self._metre or Metre()).beats)
        if partial_bar_ticks:
            denominator = next(
                (
                    denominator
                    for denominator in (4, 8, 16, 32)
                    if partial_bar_ticks % beats_to_ticks(4 / denominator) == 0
                ),
                64,
            )
            self._add_time_signature(
                tick - partial_bar_ticks,
                Metre(max(1, round(partial_bar_ticks / beats_to_ticks(4 / denominator))), denominator),
            )
        if partial_bar_ticks or metre != self._metre:
            self._add_time_signature(tick, metre)
        self._metre = metre
        self._barline_tick = tick
        if key and key.signature != self._key:
            self._key = key.signature
            self._add_meta_event(tick, MetaMessage("key_signature", key=key.signature))

    def set_style(self, beat: float, style: Style) -> None:
        """Select the programs of `style` from `beat` on."""
        programs = STYLE_PROGRAMS[style]
        if not any(chunk.data for chunk in self._tracks.values()):
            self._initial_programs = programs
        else:
            for track in self._tracks:
                if programs[track] != self._programs[track]:
                    self._add_channel_event(track, beat, _build_program_change(track, programs[track]))
        self._programs = programs

    def add_text(self, text: str) -> None:
        """Add a text event at tick 0, which DAWs do not show on the timeline."""
        self._add_meta_event(0, MetaMessage("text", text=text))

    def add_marker(self, beat: float, text: str) -> None:
        """Add a marker, encoded as UTF-8. mido writes one byte for each character."""
        self._add_meta_event(beats_to_ticks(beat), MetaMessage("marker", text=text.encode().decode("latin-1")))

    def note_on(self, track: Track, beat: float, pitch: int, velocity: int) -> None:
        self.note_off(track, beat, pitch)
        self._sounding[track].add(pitch)
        self._add_channel_event(track, beat, (0x90 | CHANNELS[track] - 1, pitch, velocity))

    def note_off(self, track: Track, beat: float, pitch: int) -> None:
        if pitch in self._sounding[track]:
            self._sounding[track].remove(pitch)
            self._add_channel_event(track, beat, _build_note_off(track, pitch))

    def add_control_change(self, track: Track, beat: float, number: int, value: int) -> None:
        if self._controls.get((track, number)) != value:
            self._controls[track, number] = value
            self._add_channel_event(track, beat, (0xB0 | CHANNELS[track] - 1, number, value))

    def add_notes(self, notes: Iterable[Note]) -> None:
        """Add `notes`, in any order. Of two that overlap on one pitch, the first ends when the second starts."""
        ordered = sorted(notes, key=lambda note: note.start_beat)
        edges = [(note.start_beat, 1, index) for index, note in enumerate(ordered)]
        edges += [(note.start_beat + max(note.beats, 0.01), 0, index) for index, note in enumerate(ordered)]
        active_indices = {}
        for beat, is_start, index in sorted(edges):
            note = ordered[index]
            if is_start:
                active_indices[note.track, note.pitch] = index
                self.note_on(note.track, beat, note.pitch, note.velocity)
            elif active_indices[note.track, note.pitch] == index:
                self.note_off(note.track, beat, note.pitch)

    def to_bytes(self, end_beat: float = 0.0) -> bytes:
        """Return the file so far. Sounding notes and the pedal end at `end_beat` or at the last event, if later."""
        end_tick = max(beats_to_ticks(end_beat), *(chunk.tick for chunk in self._tracks.values()))
        chunks = [self._conductor.serialize(self._pending_events, end_tick)]
        for track, chunk in self._tracks.items():
            releases = [_build_note_off(track, pitch) for pitch in sorted(self._sounding[track])]
            if self._controls.get((track, SUSTAIN_CC)):
                releases.append((0xB0 | CHANNELS[track] - 1, SUSTAIN_CC, 0))
            preamble = _TrackChunk()
            preamble.add(0, MetaMessage("track_name", name=track).bytes())
            preamble.add(0, _build_program_change(track, self._initial_programs[track]))
            complete_chunk = _TrackChunk(bytes(preamble.data + chunk.data), chunk.tick)
            chunks.append(complete_chunk.serialize([(end_tick, release) for release in releases], end_tick))
        header = b"".join(number.to_bytes(2) for number in (1, len(chunks), TICKS_PER_BEAT))
        return b"MThd" + len(header).to_bytes(4) + header + b"".join(chunks)

    def save(self, path: Path, end_beat: float = 0.0) -> None:
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(self.to_bytes(end_beat))

    def _add_channel_event(self, track: Track, beat: float, message: Iterable[int]) -> None:
        if track not in self._tracks:
            self._tracks[track] = _TrackChunk()
            self._initial_programs = self._initial_programs | {track: self._programs[track]}
        self._tracks[track].add(beats_to_ticks(beat), message)

    def _add_time_signature(self, tick: int, metre: Metre) -> None:
        clocks = round(24 * metre.pulse_beats)
        message = MetaMessage(
            "time_signature", numerator=metre.numerator, denominator=metre.denominator, clocks_per_click=clocks
        )
        # DAWs disagree on which of two signatures at one tick applies.
        self._pending_events = [
            (event_tick, data)
            for event_tick, data in self._pending_events
            if (event_tick, data[1]) != (tick, message.bytes()[1])
        ]
        self._add_meta_event(tick, message)

    def _add_meta_event(self, tick: int, message: MetaMessage) -> None:
        self._pending_events.append((tick, message.bytes()))
        self._pending_events.sort(key=lambda event: event[0])
        while self._pending_events[0][0] < tick - _PENDING_TICKS:
            self._conductor.add(*self._pending_events.pop(0))


def _build_program_change(track: Track, program: int) -> tuple[int, int]:
    return 0xC0 | CHANNELS[track] - 1, program


def _build_note_off(track: Track, pitch: int) -> tuple[int, int, int]:
    return 0x80 | CHANNELS[track] - 1, pitch, 0
