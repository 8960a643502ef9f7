"""Converts scheduled passages to timed events. It reads no clock, so live playback and rendering share it."""

import heapq
import math
from collections import deque
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import count, islice

from vgmc.mood.types import Mood
from vgmc.perform import expression
from vgmc.perform.events import Event, FinishedEvent, MidiEvent, Position, PulseEvent, ceil_to_grid, get_next_barline
from vgmc.perform.live_edits import LiveEditor
from vgmc.perform.pedal import SustainPedal
from vgmc.perform.timeline import PassageTimeline, ScheduledPassage, shift_bar
from vgmc.score.harmony import Chord
from vgmc.score.midi_writer import CHORD_MARKER_PREFIX, TICKS_PER_BEAT, beats_to_ticks
from vgmc.score.notes import DEFAULT_TRACKS, STEPS_PER_BEAT, SUSTAIN_CC, Note, Style, Track

_HISTORY_BEATS = 16
_MAX_ON_GRID_STALL_SECONDS = 1.0
_CONTROL_TICKS = TICKS_PER_BEAT // 8  # between updates of the swells and the pedal
_MAX_FINE_CONTROL_BPM = 150  # above this tempo, the updates are twice as far apart
_MIN_CONTROL_CHANGE = 2  # smaller changes wait for the bar line, which limits the message rate


@dataclass(frozen=True, kw_only=True)
class TrackConfig:
    mute: bool = False
    solo: bool = False
    gain: float = 1.0  # scales velocity
    low: int = 0
    high: int = 127
    transpose: int = 0

    def map_pitch(self, pitch: int, is_drum: bool = False) -> int | None:
        """Transpose `pitch`, then fold it by octaves into [low, high]. Return None if it remains out of range."""
        pitch += self.transpose
        if not is_drum:  # folding would select another drum
            pitch += 12 * max(0, -((pitch - self.low) // 12))
            pitch -= 12 * max(0, -((self.high - pitch) // 12))
        return pitch if self.low <= pitch <= self.high else None


@dataclass(frozen=True)
class SequencerConfig:
    tracks: Mapping[Track, TrackConfig] = field(default_factory=lambda: dict.fromkeys(DEFAULT_TRACKS, TrackConfig()))
    _: KW_ONLY
    humanize: float = 0.0
    bpm: float | None = None  # None uses each passage's tempo
    # Controller numbers; None disables the controller.
    dynamics_cc: int | None = 1
    expression_cc: int | None = 11
    brightness_cc: int | None = 74
    sustain_pedal: bool = False
    swells: bool = False
    velocity_shaping: bool = False
    # Passed on in each PulseEvent, for MIDI files.
    style: Style = "band"
    chord_markers: bool = False
    section_markers: bool = False

    def is_audible(self, track: Track) -> bool:
        if (config := self.tracks.get(track)) is None:
            return False
        is_selected = config.solo or not any(other.solo for other in self.tracks.values())
        return is_selected and not config.mute and config.gain > 0


@dataclass(order=True, slots=True)
class _QueuedNote:
    tick: int
    is_note_on: bool  # at equal ticks, note-offs sort first
    serial: int
    note: Note = field(compare=False)
    velocity: float = field(compare=False, default=0.0)
    composed_note: Note | None = field(compare=False, default=None)  # of a note-off, before the pitch was mapped


class Sequencer:
    """Call `advance` up to the current time before any command. The command acts at that time, and the next `advance`
    returns its events. Playback starts with the first passage. Every note-on gets exactly one note-off."""

    def __init__(
        self, config: SequencerConfig, seed: int = 0, mood: Mood | None = None, start: Position | None = None
    ) -> None:
        start = start or Position()
        self.is_externally_synced = False  # if so, `start_at` starts playback and `align` sets the tempo
        self.is_bpm_provisional = False  # describes the tempo given to `align`, until the next pulse
        self._config = config
        self._seed = seed
        self._mood = mood or Mood()
        self._timeline = PassageTimeline()
        self._queue: list[_QueuedNote] = []  # a heap
        self._serials = count()
        self._active_notes: dict[tuple[Track, int], _QueuedNote] = {}  # each sounding pitch's note-off
        self._sent_controls: dict[tuple[Track, int], int] = {}
        self._control_ticks: deque[int] = deque()  # the remaining updates of the current passage
        self._pedal = SustainPedal()
        self._editor = LiveEditor()
        self._swells = {track: expression.Swell() for track in (Track.STRINGS, Track.MELODY)}
        self._events: list[Event] = []
        self._seconds = start.seconds
        self._stall_end_seconds = -math.inf
        self._set_anchor(start.seconds, 0.0, start.bpm)
        self._commit_tick = beats_to_ticks(start.beat)  # everything before it has been played
        self._boundary_tick: int | None = None  # the start of the next passage
        self._is_running = False
        self._is_stopped = False
        self._pulse: PulseEvent | None = None
        self._bar = start.bar
        self._bar_number = start.bar_number

    @property
    def position(self) -> Position:
        tick = self._seconds_to_tick(self._seconds) if self._is_running else self._commit_tick
        return Position(
            seconds=self._seconds,
            beat=tick / TICKS_PER_BEAT,
            bpm=self._bpm,
            running=self._is_running,
            bar=self._bar,
            bar_number=self._bar_number,
        )

    @property
    def next_seconds(self) -> float:
        """The time of the next event, or infinity if there is none."""
        if self._events:
            return self._seconds
        ticks = [*(entry.tick for entry in self._queue[:1]), *islice(self._control_ticks, 1)]
        return min([self.next_pulse_seconds, *map(self._tick_to_seconds, ticks)])

    @property
    def next_pulse_seconds(self) -> float:
        """The deadline for the next passage. If it is not scheduled by then, the previous bar is repeated."""
        if self._is_running and self._boundary_tick is not None:
            return self._tick_to_seconds(self._boundary_tick)
        return math.inf

    @property
    def next_passage(self) -> ScheduledPassage | None:
        """The first passage that has not been played to its end."""
        return self._timeline.find_unfinished(self._commit_beat)

    def advance(self, seconds: float) -> list[Event]:
        """Return the events up to and including `seconds`, in order."""
        while self._is_running:
            head = self._queue[0] if self._queue else None
            boundary_tick = self._boundary_tick
            control_tick = self._control_ticks[0] if self._control_ticks else math.inf
            if control_tick < (boundary_tick or 0) and (head is None or control_tick <= head.tick):
                if self._tick_to_seconds(self._control_ticks[0]) > seconds:
                    break
                self._update_controls(self._control_ticks.popleft())
            elif boundary_tick is not None and (head is None or (boundary_tick, False) < (head.tick, head.is_note_on)):
                if self._tick_to_seconds(boundary_tick) > seconds:
                    break
                self._enter_passage(boundary_tick)
            elif head is None:
                self._events.append(FinishedEvent(self._seconds, self._commit_beat))
                self._is_running = False
                self._pulse = None
            elif self._tick_to_seconds(head.tick) <= seconds:
                self._dispatch_note(heapq.heappop(self._queue))
            else:
                break
        self._seconds = max(self._seconds, seconds)
        if self._is_running:
            tick = math.floor(self._seconds_to_tick(self._seconds) + 1e-6)
            is_played = self._tick_to_seconds(tick) <= self._seconds  # the same test as above, despite rounding
            self._commit_tick = max(self._commit_tick, tick + 1 if is_played else tick)
        events = self._events
        self._events = []
        return events

    def schedule(self, passage: ScheduledPassage) -> None:
        """Add `passage`, replacing what was scheduled for its span. Any part of it in the past is dropped."""
        self._timeline.splice(passage)
        start_tick = max(beats_to_ticks(passage.start_beat), self._commit_tick)
        if beats_to_ticks(passage.end_beat) <= start_tick and not passage.final:
            return
        self._requeue_from(start_tick)
        if passage.can_start_late and self._is_running and beats_to_ticks(passage.start_beat) < start_tick:
            self._drop_queued_notes(beats_to_ticks(passage.start_beat))
            self._editor.keep_late_notes(passage, self._commit_beat, self._bpm)
        if not (self._is_running or self._is_stopped or self.is_externally_synced):
            self._run_from(start_tick)

    def force_chord(self, chord: Chord | None, beat: float) -> None:
        """Play `chord` from `beat`, or at once if that has passed, whatever is scheduled. None cancels it."""
        self._editor.force_chord(chord, beat)
        if chord and self._is_running and self._boundary_tick is not None:
            self._requeue_from(max(self._commit_tick, beats_to_ticks(beat)))
            if beats_to_ticks(beat) < self._commit_tick:
                self._drop_queued_notes(beats_to_ticks(beat))  # those that humanization has delayed

    def play_hit(self, *, has_drums: bool = True) -> None:
        """Accent the chord of the next pulse. It does nothing unless playback is running."""
        if self._is_running and self._boundary_tick is not None:
            beat = ceil_to_grid(self._commit_beat, 1.0)
            if bar := self._bar:
                beat = min(bar.end_beat, ceil_to_grid(self._commit_beat, bar.metre.pulse_beats, bar.start_beat))
            self._editor.request_hit(beat, has_drums=has_drums)
            self._requeue_from(max(self._commit_tick, beats_to_ticks(beat)))

    def set_mood(self, mood: Mood) -> None:
        """Set the mood that drives velocity and the controllers."""
        self._mood = mood
        if self._is_running and self._pulse:
            self._emit_controls(_MIN_CONTROL_CHANGE)

    def configure(self, config: SequencerConfig) -> None:
        if not (config.sustain_pedal and config.tracks[Track.PIANO] == self._config.tracks[Track.PIANO]):
            self._release_pedal()
        self._config = config
        if not config.is_audible(Track.PIANO):
            self._release_pedal()
        for track, pitch in list(self._active_notes):
            if not config.is_audible(track):
                self._release_note(track, pitch)
        self.set_mood(self._mood)

    def panic(self) -> None:
        """Release the pedal and every active note. Playback continues."""
        self._release_pedal()
        for track, pitch in list(self._active_notes):
            self._release_note(track, pitch)

    def stop(self) -> None:
        self.panic()
        self._queue.clear()
        self._editor.cancel()
        self._control_ticks.clear()
        self._is_running = False
        self._is_stopped = True

    def play(self) -> None:
        """Resume from the next bar line after `stop`."""
        self._is_stopped = False
        if not self._is_running and self._boundary_tick is not None:
            barline_tick = beats_to_ticks(get_next_barline(self._commit_beat, self._bar))
            self._run_from(barline_tick if self._pulse else self._boundary_tick)

    def handle_stall(self, seconds: float) -> None:
        """Prevent a burst of late notes after `seconds` without a call to `advance`.

        A short stall keeps the beat grid, which a recording DAW shares, and drops each note that is already half over.
        After a longer one the music resumes where it stopped.
        """
        if seconds <= _MAX_ON_GRID_STALL_SECONDS:
            self._stall_end_seconds = self._seconds + seconds
        else:
            self.skip_time(seconds)

    def skip_time(self, seconds: float) -> None:
        """Advance the clock by `seconds` without advancing the music."""
        self._seconds += seconds
        self._anchor_seconds += seconds

    def start_at(self, beat: float) -> None:
        """Play from `beat`, skipping everything before it."""
        self.stop()
        self._is_stopped = False
        self._run_from(max(self._commit_tick, beats_to_ticks(beat)))

    def align(self, seconds: float, beat: float, bpm: float) -> None:
        """Map time `seconds` to `beat`, at `bpm`. If playback is already past `beat`, it waits: nothing repeats."""
        self._set_anchor(seconds, beat * TICKS_PER_BEAT, bpm)

    @property
    def _commit_beat(self) -> float:
        return self._commit_tick / TICKS_PER_BEAT

    def _set_anchor(self, seconds: float, tick: float, bpm: float) -> None:
        """Define the linear map between seconds and ticks."""
        self._anchor_seconds = seconds
        self._anchor_tick = tick
        self._bpm = bpm

    def _tick_to_seconds(self, tick: int) -> float:
        return self._anchor_seconds + (tick - self._anchor_tick) * 60 / (self._bpm * TICKS_PER_BEAT)

    def _seconds_to_tick(self, seconds: float) -> float:
        return self._anchor_tick + (seconds - self._anchor_seconds) * self._bpm * TICKS_PER_BEAT / 60

    def _run_from(self, tick: int) -> None:
        self._set_anchor(self._seconds, tick, self._bpm)
        self._commit_tick = tick
        self._boundary_tick = tick
        self._is_running = True

    def _requeue_from(self, tick: int) -> None:
        """Enter the timeline again at `tick`, if the notes from there on have already been queued."""
        if self._boundary_tick is None or tick < self._boundary_tick:
            self._boundary_tick = tick
            self._drop_queued_notes(tick)

    def _drop_queued_notes(self, tick: int) -> None:
        self._queue = [
            entry for entry in self._queue if not entry.is_note_on or beats_to_ticks(entry.note.start_beat) < tick
        ]
        heapq.heapify(self._queue)

    def _move_to(self, tick: int) -> None:
        self._seconds = max(self._seconds, self._tick_to_seconds(tick))
        self._commit_tick = tick

    def _enter_passage(self, tick: int) -> None:
        """Emit the pulse of the passage at `tick`, and queue its notes."""
        self._move_to(tick)
        self._control_ticks.clear()
        beat = tick / TICKS_PER_BEAT
        passage = self._timeline.get_at(beat)
        is_vamp = passage is None
        if passage is None:
            previous = self._timeline.get_last_before(beat)
            if previous is None or previous.final:
                self._release_pedal()
                following = self._timeline.get_first_from(beat)
                self._boundary_tick = beats_to_ticks(following.start_beat) if following else None
                return
            passage = self._insert_vamp(beat, previous)
        sounding_notes = {key: entry.composed_note for key, entry in self._active_notes.items() if entry.composed_note}
        edit = self._editor.edit_passage(passage, list(sounding_notes.values()))
        passage = edit.passage
        self._timeline.drop_before(beat - _HISTORY_BEATS)
        self._boundary_tick = max(tick + 1, beats_to_ticks(passage.end_beat))
        bpm = self._bpm if self.is_externally_synced else self._compute_tempo(passage)
        self._set_anchor(self._tick_to_seconds(tick), tick, bpm)
        is_new_bar = passage.bar is not None and (self._bar is None or self._bar.start_beat != passage.bar.start_beat)
        self._bar = passage.bar
        if is_new_bar:
            self._bar_number += 1
        self._pulse = PulseEvent(
            seconds=self._seconds,
            beat=beat,
            bpm=bpm,
            bar=passage.bar,
            bar_number=self._bar_number,
            composed_mood=passage.mood,
            expression_mood=self._mood,
            vamp=is_vamp,
            is_bpm_provisional=self.is_bpm_provisional,
            style=self._config.style,
            chord_marker=self._format_chord_marker(beat),
            section_marker=self._format_section_marker(),
        )
        self.is_bpm_provisional = False
        self._events.append(self._pulse)
        if is_new_bar:
            self._release_pedal()
        self._update_pedal_chord()
        self._queue_control_updates(tick, self._boundary_tick)
        # Each bar line resends every controller, for a newly connected instrument.
        self._emit_controls(0 if is_new_bar else _MIN_CONTROL_CHANGE)
        for (track, pitch), note in sounding_notes.items():
            if note in edit.released_notes:
                self._release_note(track, pitch)
        for note in passage.notes:
            delay_beats, velocity = expression.humanize_note(note, self._seed, self._config.humanize)
            if self._config.velocity_shaping:
                velocity *= 1 + expression.compute_velocity_shape(note, passage.bar)
            start_tick = max(tick, beats_to_ticks(note.start_beat + delay_beats))
            entry = _QueuedNote(start_tick, is_note_on=True, serial=next(self._serials), note=note, velocity=velocity)
            heapq.heappush(self._queue, entry)

    def _insert_vamp(self, beat: float, previous: ScheduledPassage) -> ScheduledPassage:
        """Fill the gap at `beat` with the music of one bar earlier, or with a rest if there is none."""
        bar = previous.bar
        bar_beats = bar.metre.beats if bar else 4.0
        end_beat = ceil_to_grid(beat + 1e-3, 1.0)
        if bar:
            bar = shift_bar(bar, (beat + 1e-6 - bar.start_beat) // bar_beats * bar_beats)
            end_beat = min(bar.end_beat, ceil_to_grid(beat + 1e-3, bar.metre.pulse_beats, bar.start_beat))
        if following := self._timeline.get_first_from(beat):
            end_beat = min(end_beat, following.start_beat)
        source = self._timeline.repeat_at(beat, bar_beats)
        source = source or replace(previous, start_beat=beat, end_beat=end_beat, notes=())
        vamp = replace(source.slice(beat, end_beat), bar=bar)
        self._timeline.splice(vamp)
        return vamp

    def _compute_tempo(self, passage: ScheduledPassage) -> float:
        """Return the tempo for `passage`: an exponential glide from the current tempo toward the target."""
        bpm = self._config.bpm or passage.bpm
        glide_seconds = passage.glide_seconds
        if self._pulse and glide_seconds:
            remaining_bpm = (self._bpm - bpm) * math.exp((self._pulse.seconds - self._seconds) / glide_seconds)
            if abs(remaining_bpm) > 0.25:
                bpm += remaining_bpm
        # A MIDI file stores integer microseconds per beat. Rounding here keeps a take aligned with what was played.
        return 6e7 / round(6e7 / bpm)

    def _dispatch_note(self, entry: _QueuedNote) -> None:
        self._move_to(entry.tick)
        note = entry.note
        track = note.track
        if not entry.is_note_on:
            if self._active_notes.get((track, note.pitch)) is entry:
                self._release_note(track, note.pitch)
            return
        if self._seconds + note.beats / 2 * 60 / self._bpm < self._stall_end_seconds:
            return
        if track not in self._config.tracks:  # composed before the melody track was removed
            track = Track.PIANO
        track_config = self._config.tracks[track]
        pitch = track_config.map_pitch(note.pitch, is_drum=track == Track.DRUMS)
        is_suppressed = self._pulse and expression.is_suppressed(track, self._mood, self._pulse.composed_mood)
        if pitch is None or is_suppressed or not self._config.is_audible(track):
            return
        if active := self._active_notes.get((track, pitch)):
            if beats_to_ticks(active.note.start_beat) == beats_to_ticks(note.start_beat):
                return  # an octave that was folded into a unison
            self._release_note(track, pitch)
        note_off = _QueuedNote(
            tick=max(entry.tick + 1, beats_to_ticks(note.start_beat + note.beats)),
            is_note_on=False,
            serial=entry.serial,
            note=Note(track, pitch, 0, note.start_beat, note.beats),
            composed_note=note,
        )
        self._active_notes[track, pitch] = note_off
        heapq.heappush(self._queue, note_off)
        if swell := self._swells.get(track):
            swell.add_note(note)
        velocity = expression.compute_velocity(entry.velocity, self._mood, track_config.gain)
        self._events.append(MidiEvent(self._seconds, self._commit_beat, track, "on", pitch, velocity))

    def _release_note(self, track: Track, pitch: int) -> None:
        del self._active_notes[track, pitch]
        if track == Track.PIANO and self._pedal.handle_note_off(self._untranspose_piano_pitch(pitch), self._seconds):
            self._emit_pedal()
        self._events.append(MidiEvent(self._seconds, self._commit_beat, track, "off", pitch, 0))

    def _emit_controls(self, min_change: int) -> None:
        """Emit each controller whose value differs by at least `min_change` from the one last sent."""
        for track in self._config.tracks:
            self._emit_track_controls(track, min_change)

    def _emit_track_controls(self, track: Track, min_change: int) -> None:
        controls = expression.compute_controls(
            self._mood,
            track,
            self._swells.get(track) if self._config.swells else None,
            dynamics_cc=self._config.dynamics_cc,
            expression_cc=self._config.expression_cc,
            brightness_cc=self._config.brightness_cc,
        )
        for number, value in controls.items():
            if abs(value - self._sent_controls.get((track, number), -128)) >= min_change:
                self._sent_controls[track, number] = value
                self._events.append(MidiEvent(self._seconds, self._commit_beat, track, "control", number, value))

    def _queue_control_updates(self, start_tick: int, end_tick: int) -> None:
        """Queue the updates between the two ticks. They lie off the notes' grid, so that they delay no note."""
        if not (self._config.swells or self._config.sustain_pedal):
            return
        interval_ticks = _CONTROL_TICKS * (1 if self._bpm <= _MAX_FINE_CONTROL_BPM else 2)
        ticks = list(range(start_tick + interval_ticks // 2, end_tick, interval_ticks))
        if bar := self._bar:
            half_tick = beats_to_ticks(bar.start_beat + bar.metre.second_chord_step / STEPS_PER_BEAT)
            ticks += [half_tick] if start_tick < half_tick < end_tick else []
        self._control_ticks.extend(sorted(ticks))

    def _update_controls(self, tick: int) -> None:
        """Update the swells and the pedal at `tick`."""
        self._move_to(tick)
        for track, swell in self._swells.items():
            if self._config.swells and track in self._config.tracks:
                swell.advance(self._commit_beat, self._bar)
                self._emit_track_controls(track, _MIN_CONTROL_CHANGE)
        self._update_pedal_chord()
        if self._config.sustain_pedal and not self._pedal.is_down:
            held_notes = [
                replace(entry.note, pitch=self._untranspose_piano_pitch(pitch))
                for (track, pitch), entry in self._active_notes.items()
                if track == Track.PIANO
            ]
            if self._pedal.press(held_notes, self._mood.arousal, self._seconds):
                self._emit_pedal()

    def _update_pedal_chord(self) -> None:
        if self._pedal.set_chord(self._bar.get_chord(self._commit_beat) if self._bar else None, self._seconds):
            self._emit_pedal()

    def _release_pedal(self) -> None:
        if self._pedal.release(self._seconds):
            self._emit_pedal()

    def _emit_pedal(self) -> None:
        value = 127 if self._pedal.is_down else 0
        self._events.append(MidiEvent(self._seconds, self._commit_beat, Track.PIANO, "control", SUSTAIN_CC, value))

    def _untranspose_piano_pitch(self, pitch: int) -> int:
        return pitch - self._config.tracks[Track.PIANO].transpose

    def _format_chord_marker(self, beat: float) -> str | None:
        if self._config.chord_markers and self._bar and (chord := self._bar.get_chord(beat)):
            return CHORD_MARKER_PREFIX + chord.format_symbol(self._bar.key)
        return None

    def _format_section_marker(self) -> str | None:
        section = self._bar.section if self._config.section_markers and self._bar else None
        return f"section {section}" if section else None
