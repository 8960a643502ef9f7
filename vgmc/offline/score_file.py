"""A score that `render` wrote, read back as it is now: a DAW may have changed its tracks and its resolution."""

import io
import math
import re
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path

import mido
import numpy as np

from vgmc.errors import UserError
from vgmc.files import read_bytes
from vgmc.offline.tempo_map import Section, TempoChange, TempoMap
from vgmc.offline.track_matching import match_tracks
from vgmc.redaction import quote_value
from vgmc.score.harmony import MODE_TONES, Chord, Key, match_chords
from vgmc.score.notes import CHANNELS, DEFAULT_TRACKS, PROGRAMS, STEPS_PER_BEAT, Metre, Note, Track

_MAX_BYTES = 128 * 2**20
_DEFAULT_TEMPO = 500_000  # microseconds per beat

TimedMessage = tuple[int, mido.Message]  # with its absolute tick


@dataclass(frozen=True)
class PairedNote:
    start_tick: int
    end_tick: int
    note_on: mido.Message
    note_off: mido.Message


class ScoreFile:
    """`seed` and `stored_settings` are as stored by `render`. Ticks are at the file's own resolution."""

    def __init__(self, content: bytes) -> None:
        self._file = mido.MidiFile(file=io.BytesIO(content))
        self.ticks_per_beat: int = self._file.ticks_per_beat
        self._messages: list[list[TimedMessage]] = [
            list(zip(accumulate(message.time for message in track), track, strict=True)) for track in self._file.tracks
        ]
        meta_messages = (timed for messages in self._messages for timed in messages if timed[1].is_meta)
        self._meta_messages = sorted(meta_messages, key=lambda timed: timed[0])
        self._key_signatures = self._get_meta_messages("key_signature")
        texts = "\n".join(getattr(message, "text", "") for _, message in self._meta_messages)
        seed = re.search(r"^vgmc seed (\d{1,20})\0?$", texts, re.MULTILINE)
        stored_settings = re.search(r"^vgmc settings (.*?)\0?$", texts, re.MULTILINE)
        self.seed = int(seed[1]) if seed else None
        self.stored_settings = stored_settings[1] if stored_settings else "{}"
        # Otherwise a track named Melody is the user's own.
        self.has_melody_track = '"melody_track": "separate"' in self.stored_settings
        self._matches = match_tracks(self._file.tracks, tuple(Track) if self.has_melody_track else DEFAULT_TRACKS)
        self._indices = {track: indices[0] for track, indices in self._matches.items() if len(indices) == 1}
        self.notes = {track: _pair_notes(self._messages[index]) for track, index in self._indices.items()}

    @classmethod
    def read(cls, path: Path) -> ScoreFile:
        """Raises UserError, with the cause, unless `path` is a MIDI file with a stored seed."""
        content = read_bytes(path, "score", _MAX_BYTES)
        if not content.startswith(b"MThd"):
            raise UserError(f"{path} is not a MIDI file. Give a score that vgmc rendered.")
        try:
            score = cls(content) if b"vgmc seed " in content else None  # mido takes a minute over a large file
        except Exception as error:  # mido raises a dozen types
            raise UserError(f"{path} is cut short or damaged. Export it again, or use a backup.") from error
        if score is None or score.seed is None:
            raise UserError(
                f"{path} has no 'vgmc seed' text event: vgmc did not render it, or a DAW dropped its text events."
                " Export it with text events, or use the file as vgmc wrote it."
            )
        return score

    def validate_editable(self, tracks: Collection[Track], path: Path) -> None:
        """Raise UserError, naming `path`, unless the notes of `tracks` can be replaced."""
        if self._file.type != 1:
            raise UserError(f"{path} is a type {self._file.type} MIDI file. Export it as type 1, one track per part.")
        if self.ticks_per_beat <= 0:
            raise UserError(f"{path} is timed in SMPTE frames, not in beats. Export it with ticks per beat.")
        if any(message.tempo == 0 for _, message in self._get_meta_messages("set_tempo")):
            raise UserError(f"{path} has a tempo event of 0 microseconds per beat. Delete that event.")
        if Track.MELODY in tracks and len(tracks) < len(Track) and not self.has_melody_track:
            raise UserError(f"{path} has no melody track. Render it again with --set melody_track=separate.")
        for track in self._matches:
            if track in tracks and track not in self._indices:
                names = ", ".join(quote_value(self._file.tracks[index].name) for index in self._matches[track])
                cause = f"several tracks that could be the {track}: {names}" if names else f"no {track} track"
                raise UserError(f"{path} has {cause}. Name exactly one track {track}, or list the others in --tracks.")

    @property
    def conductor_messages(self) -> list[TimedMessage]:
        return self._messages[0]

    def get_track_name(self, track: Track) -> str:
        return str(self._file.tracks[self._indices[track]].name)

    def get_messages(self, track: Track) -> list[TimedMessage]:
        return self._messages[self._indices[track]]

    def convert_to_tick(self, seconds: float) -> int:
        ticks, times, seconds_per_tick = self._build_tempo_arrays()
        index = bisect_right(times, seconds) - 1
        return int(ticks[index] + round((seconds - times[index]) / seconds_per_tick[index]))

    def get_bar_notes(self, tracks: Collection[Track], start_beat: float, metre: Metre) -> tuple[Note, ...]:
        """Return the notes of `tracks` whose nearest step is in the bar at `start_beat`, timed from its bar line."""
        notes = []
        for track in sorted(tracks):
            for note in self.notes[track]:
                step = round((note.start_tick / self.ticks_per_beat - start_beat) * STEPS_PER_BEAT)
                if 0 <= step < metre.steps:
                    beats = (note.end_tick - note.start_tick) / self.ticks_per_beat
                    notes.append(Note(track, note.note_on.note, note.note_on.velocity, step / STEPS_PER_BEAT, beats))
        return tuple(notes)

    def estimate_chords(self, start_beat: float, metre: Metre, key: Key | None) -> tuple[Chord | None, Chord | None]:
        """Return the chords that the notes spell in each half of the bar at `start_beat`."""
        offsets = (0, metre.second_chord_step / STEPS_PER_BEAT, metre.beats)
        edges = [round((start_beat + beats) * self.ticks_per_beat) for beats in offsets]
        chroma = np.zeros((2, 2, 12))  # all tracks and the bass alone, by half
        for track in self.notes.keys() - {Track.DRUMS}:
            for note in self.notes[track]:
                if note.start_tick < edges[2] and note.end_tick > edges[0]:
                    overlap_beats = np.diff(np.clip(edges, note.start_tick, note.end_tick)) / self.ticks_per_beat
                    chroma[: 2 if track == Track.BASS else 1, :, note.note_on.note % 12] += overlap_beats
        scale = np.roll(MODE_TONES[int(bool(key.minor))], key.tonic) if key else np.ones(12)
        first, second = (Chord.from_index(int(index)) for index in match_chords(chroma[0], chroma[1], scale))
        return first, second

    def build_tempo_map(self) -> TempoMap:
        """Return the file's tempos and bars. A single shorter bar is read as a truncated bar of the metre before it.

        Raises UserError for a lasting time signature that no composer supports.
        """
        tempos = {
            tick: TempoChange(tick / self.ticks_per_beat, seconds, 60 / (seconds_per_tick * self.ticks_per_beat))
            for tick, seconds, seconds_per_tick in np.transpose(self._build_tempo_arrays()).tolist()
        }
        signatures = {0.0: Metre()} | {
            tick / self.ticks_per_beat: Metre(message.numerator, message.denominator)
            for tick, message in self._get_meta_messages("time_signature")
        }
        sections: list[Section] = []
        for start_beat, end_beat in pairwise([*signatures, math.inf]):
            metre = signatures[start_beat]
            bar_beats = 4 * metre.numerator / metre.denominator
            if end_beat - start_beat < bar_beats + 1 / self.ticks_per_beat:
                previous = sections[-1].metre if sections else Metre()
                if bar_beats < previous.beats:
                    metre = previous
                elif bar_beats < 1 or metre.denominator > 16:
                    metre = Metre(math.ceil(bar_beats), 4)
            try:
                sections.append(Section(start_beat, Metre.parse(str(metre))))
            except UserError:
                raise UserError(
                    f"--redo cannot follow the score's time signature {metre}. Use bars of one to seven quarter notes."
                ) from None
        return TempoMap(list(tempos.values()), sections)

    def find_key(self, beat: float) -> Key | None:
        """Return the key of the signature in force at `beat`, or None if there is none."""
        index = bisect_right(self._key_signatures, beat * self.ticks_per_beat, key=lambda timed: timed[0])
        return Key.from_signature(self._key_signatures[index - 1][1].key) if index else None

    def serialize(
        self, replacements: dict[Track, list[TimedMessage]], conductor_messages: list[TimedMessage] | None = None
    ) -> bytes:
        """Return the file, with the tracks in `replacements` replaced, and the first track by `conductor_messages`."""
        midi_tracks = list(self._file.tracks)
        if conductor_messages:
            midi_tracks[0] = _build_midi_track(conductor_messages)
        for track, messages in replacements.items():
            midi_tracks[self._indices[track]] = _build_midi_track(messages)
        return self._serialize_tracks(midi_tracks)

    def serialize_for_synthesis(self) -> bytes:
        """Return the tempo map and vgmc's own tracks, with the names and channels that `render_audio` expects."""
        midi_tracks = [_build_midi_track(self._get_meta_messages("set_tempo"))]
        for track in self._indices:
            channel = CHANNELS[track] - 1
            messages: list[TimedMessage] = [
                (0, mido.MetaMessage("track_name", name=track)),
                (0, mido.Message("program_change", channel=channel, program=PROGRAMS[track])),
            ]
            for tick, message in self.get_messages(track):
                if message.type == "end_of_track":
                    messages.append((tick, message))
                elif not message.is_meta and hasattr(message, "channel"):
                    messages.append((tick, message.copy(channel=channel)))
            midi_tracks.append(_build_midi_track(messages))
        return self._serialize_tracks(midi_tracks)

    def _serialize_tracks(self, midi_tracks: list[mido.MidiTrack]) -> bytes:
        output = io.BytesIO()
        mido.MidiFile(ticks_per_beat=self.ticks_per_beat, tracks=midi_tracks).save(file=output)
        return output.getvalue()

    def _get_meta_messages(self, message_type: str) -> list[TimedMessage]:
        return [timed for timed in self._meta_messages if timed[1].type == message_type]

    def _build_tempo_arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the start tick, the start time in seconds and the seconds per tick of each tempo."""
        changes = [(tick, message.tempo) for tick, message in self._get_meta_messages("set_tempo")]
        ticks, tempos = np.array([(0, _DEFAULT_TEMPO), *changes]).T
        seconds_per_tick = tempos / 1e6 / self.ticks_per_beat
        return ticks, np.cumsum([0, *(np.diff(ticks) * seconds_per_tick[:-1])]), seconds_per_tick


def _build_midi_track(messages: Iterable[TimedMessage]) -> mido.MidiTrack:
    midi_track = mido.MidiTrack()
    previous_tick = 0
    for tick, message in messages:
        midi_track.append(message.copy(time=tick - previous_tick))
        previous_tick = tick
    return midi_track


def _pair_notes(messages: list[TimedMessage]) -> list[PairedNote]:
    """Pair each note-off with the oldest sounding note of its channel and pitch: edited notes may overlap."""
    notes = []
    sounding: defaultdict[tuple[int, int], deque[TimedMessage]] = defaultdict(deque)
    for tick, message in messages:
        if message.type == "note_on" and message.velocity:
            sounding[message.channel, message.note].append((tick, message))
        elif message.type in ("note_on", "note_off") and sounding[message.channel, message.note]:
            start_tick, note_on = sounding[message.channel, message.note].popleft()
            notes.append(PairedNote(start_tick, tick, note_on, message))
    return notes
