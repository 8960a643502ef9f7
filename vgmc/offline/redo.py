"""Recomposing one span of a score, and keeping the rest of the file as it is."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import groupby

from vgmc.errors import UserError
from vgmc.offline.score_file import PairedNote, ScoreFile, TimedMessage
from vgmc.parsing import parse_seconds
from vgmc.redaction import redact_secrets
from vgmc.score.midi_writer import CHORD_MARKER_PREFIX
from vgmc.score.notes import SUSTAIN_CC, Track


@dataclass(frozen=True)
class Redo:
    start_seconds: float
    end_seconds: float
    tracks: frozenset[Track]  # all of Track stands for those that the score has

    @classmethod
    def parse(cls, span: str, tracks: str | None) -> Redo:
        times = re.split("[-–]", span)
        try:
            start, end = map(parse_seconds, times)
        except UserError, ValueError:
            raise UserError(f"--redo {span} is not a span. Write it like 4:10-4:50 or 250-290.") from None
        if end <= start:
            raise UserError(f"--redo {span} ends before it starts. Write it like 4:10-4:50.")
        names = re.findall(r"[^,\s]+", tracks.lower()) if tracks is not None else list(Track)
        if not names or not set(names) <= set(Track):
            raise UserError(f"--tracks {tracks} is not a list of tracks. Choose from: {', '.join(Track)}.")
        return cls(start, end, frozenset(map(Track, names)))


def parse_redo(span: str | None, tracks: str | None) -> Redo | None:
    if tracks and not span:
        raise UserError("--tracks goes with --redo FROM-TO. To leave a track out, use --set tracks.NAME.mute=on.")
    return Redo.parse(redact_secrets(span), tracks and redact_secrets(tracks)) if span else None


def select_new_notes(score: ScoreFile, new_score: ScoreFile, redo: Redo) -> dict[Track, list[PairedNote]]:
    """Return the notes of `new_score` that go into the span, at the resolution and on the channels of `score`."""
    start_tick, end_tick = _compute_span_ticks(score, redo)
    scale = score.ticks_per_beat / new_score.ticks_per_beat
    selected: dict[Track, list[PairedNote]] = {track: [] for track in redo.tracks}
    for track in redo.tracks:
        old_notes = score.notes[track]
        kept = [
            note for note in old_notes if note.start_tick < start_tick < note.end_tick or note.start_tick >= end_tick
        ]
        channel = {"channel": old_notes[0].note_on.channel} if old_notes else {}
        for note in new_score.notes[track]:
            note_start_tick = round(note.start_tick * scale)
            if start_tick <= note_start_tick < end_tick:
                note_end_tick = max(note_start_tick + 1, round(note.end_tick * scale))
                moved = PairedNote(
                    note_start_tick, note_end_tick, note.note_on.copy(**channel), note.note_off.copy(**channel)
                )
                note_end_tick = _limit_end_tick(moved, kept, track)
                if note_end_tick > note_start_tick:
                    selected[track].append(replace(moved, end_tick=note_end_tick))
    return selected


def splice_notes(score: ScoreFile, new_score: ScoreFile, new_notes: dict[Track, list[PairedNote]], redo: Redo) -> bytes:
    """Return the file of `score`, with `new_notes` replacing those tracks' notes that start in the span.

    The piano's pedal comes from `new_score` with its notes, and so do the chord markers if no track is kept."""
    start_tick, end_tick = _compute_span_ticks(score, redo)
    scale = score.ticks_per_beat / new_score.ticks_per_beat
    replacements = {}
    for track, notes in new_notes.items():
        dropped = [note for note in score.notes[track] if start_tick <= note.start_tick < end_tick]
        dropped_ids = {id(message) for note in dropped for message in (note.note_on, note.note_off)}
        # The sort is stable: at one tick, new notes end first and start last, and kept messages keep their order.
        messages: list[TimedMessage] = [(note.end_tick, note.note_off) for note in notes]
        messages += [timed for timed in score.get_messages(track) if id(timed[1]) not in dropped_ids]
        messages += [(note.start_tick, note.note_on) for note in notes]
        if track == Track.PIANO:
            messages = _splice_pedal(messages, _rescale(new_score.get_messages(track), scale), start_tick, end_tick)
            messages = _drop_pedal_presses(messages, score.notes[track], start_tick)
            messages = _drop_pedal_presses(messages, notes, end_tick)
        replacements[track] = sorted(messages, key=lambda timed: timed[0])
    if not redo.tracks >= score.notes.keys():
        return score.serialize(replacements)
    new_markers = _rescale(new_score.conductor_messages, scale)
    return score.serialize(
        replacements, _splice_chord_markers(score.conductor_messages, new_markers, start_tick, end_tick)
    )


def _rescale(messages: list[TimedMessage], scale: float) -> list[TimedMessage]:
    return [(round(tick * scale), message) for tick, message in messages]


def _splice_pedal(
    messages: list[TimedMessage], new_messages: list[TimedMessage], start_tick: int, end_tick: int
) -> list[TimedMessage]:
    """Return `messages` with the pedal of `new_messages` between the ticks, and the pedal up at both.

    The old pedal would blur the new chords. A track that has no pedal gets none."""
    old_pedal = [timed for timed in messages if timed[1].is_cc(SUSTAIN_CC)]
    if not old_pedal:
        return messages
    release = old_pedal[0][1].copy(value=0)
    new_pedal = [
        (tick, release.copy(value=message.value))
        for tick, message in new_messages
        if message.is_cc(SUSTAIN_CC) and start_tick <= tick < end_tick
    ]
    if next((message.value for tick, message in reversed(old_pedal) if tick < start_tick), 0):
        new_pedal.insert(0, (start_tick, release))
    if new_pedal and new_pedal[-1][1].value:
        new_pedal.append((end_tick, release))
    kept = [timed for timed in messages if not (timed[1].is_cc(SUSTAIN_CC) and start_tick <= timed[0] < end_tick)]
    return new_pedal + kept


def _drop_pedal_presses(messages: list[TimedMessage], notes: list[PairedNote], edge_tick: int) -> list[TimedMessage]:
    """Return `messages` with no pedal press while one of `notes` sounds past `edge_tick`, into the other chords."""
    release_tick = max((note.end_tick for note in notes if note.start_tick < edge_tick), default=0)
    return [
        (tick, message)
        for tick, message in messages
        if not (message.is_cc(SUSTAIN_CC) and message.value and edge_tick <= tick <= release_tick)
    ]


def _splice_chord_markers(
    messages: list[TimedMessage], new_messages: list[TimedMessage], start_tick: int, end_tick: int
) -> list[TimedMessage]:
    """Return `messages` with the chord markers of `new_messages` between the ticks, if it has chord markers."""
    old_markers, new_markers = (
        [timed for timed in source if timed[1].type == "marker" and timed[1].text.startswith(CHORD_MARKER_PREFIX)]
        for source in (messages, new_messages)
    )
    if not old_markers:
        return messages
    markers = [timed for timed in old_markers if timed[0] < start_tick]
    markers += [timed for timed in new_markers if start_tick <= timed[0] < end_tick]
    if any(tick > end_tick for tick, _ in messages):  # the old chord resumes
        markers += [(end_tick, marker) for tick, marker in old_markers if tick <= end_tick][-1:]
    markers += [timed for timed in old_markers if timed[0] > end_tick]
    changes = [next(group) for _, group in groupby(markers, key=lambda timed: timed[1].text)]
    old_ids = {id(marker) for _, marker in old_markers}
    return sorted([timed for timed in messages if id(timed[1]) not in old_ids] + changes, key=lambda timed: timed[0])


def _compute_span_ticks(score: ScoreFile, redo: Redo) -> tuple[int, int]:
    return score.convert_to_tick(redo.start_seconds), score.convert_to_tick(redo.end_seconds)


def _limit_end_tick(note: PairedNote, kept: Collection[PairedNote], track: Track) -> int:
    """Return where `note` must end to leave the `kept` notes whole. The bass is monophonic."""
    conflicts = (other for other in kept if track == Track.BASS or other.note_on.note == note.note_on.note)
    return min([note.end_tick, *(other.start_tick for other in conflicts if other.end_tick > note.start_tick)])
