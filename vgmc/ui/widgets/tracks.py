"""A strip for each track, with its switches and level, beside a piano roll that scrolls under a row of chords."""

import math
from collections.abc import Sequence
from dataclasses import replace

from textual import events
from textual.content import Content

from vgmc.engine.state import EngineState
from vgmc.perform.sequencer import SequencerConfig
from vgmc.perform.timeline import ScheduledPassage
from vgmc.pipeline.configs import build_sequencer_config
from vgmc.score.notes import Note, Track
from vgmc.settings.parameters import DEFAULTS
from vgmc.ui.lookahead import find_melody_track, format_pending_change, list_chord_changes
from vgmc.ui.theme import BACKGROUND, ERROR, GRID, MUTED, OVERRIDE, PANEL, TEXT, TRACK_COLOURS, VIDEO, WARNING
from vgmc.ui.widgets.canvas import Canvas, CanvasWidget, blend_colours
from vgmc.ui.widgets.messages import ActionRequested, ParameterChangeRequested

_MELODY_X = 9
# The columns of each switch, and its colour while it is on.
_SWITCHES = {"mute": (range(10, 13), ERROR), "solo": (range(13, 16), WARNING), "hold": (range(16, 19), VIDEO)}
_VARY_COLUMNS = range(19, 22)
_LEVEL_COLUMNS = range(23, 29)
_ROLL_X = 30
_FIRST_TRACK_Y = 1
_DOTS_PER_BEAT = 8
_CELLS_PER_BEAT = _DOTS_PER_BEAT // 2
_AHEAD_CELLS = 5 * _CELLS_PER_BEAT
_LEVEL_STEP = 0.25
_PITCH_RANGES = {
    Track.DRUMS: (35, 58),
    Track.PIANO: (43, 88),
    Track.STRINGS: (43, 88),
    Track.BASS: (26, 55),
    Track.GUITAR: (40, 84),
    Track.MELODY: (55, 91),
}


class TrackStrips(CanvasWidget):
    """Left of the playhead are the notes as they were sent. Right of it, dimmed, are those that are composed."""

    BORDER_TITLE = "Tracks"
    _settings = DEFAULTS
    _change_text = ""

    def show(self, state: EngineState) -> None:
        self._settings = state.settings
        beat = state.position.beat
        canvas = self.create_canvas()
        config = build_sequencer_config(state.settings)
        playhead_x = max(_ROLL_X, canvas.width - 1 - _AHEAD_CELLS)
        # Scrolling by whole cells keeps each note's shape steady.
        first_cell = math.floor(beat * _CELLS_PER_BEAT) - playhead_x
        first_beat = (first_cell + _ROLL_X) / _CELLS_PER_BEAT
        passages = [passage for passage in state.passages if passage.end_beat > min(first_beat, beat - 8)]
        played_notes = [note for note in state.notes if note.start_beat + note.beats >= first_beat]
        upcoming_notes = _collect_upcoming_notes(passages, beat, config)
        melody_track = find_melody_track(passages, beat)
        for index, track in enumerate(state.settings.active_tracks[: max(0, canvas.height - _FIRST_TRACK_Y)]):
            top = _FIRST_TRACK_Y + index * self._row_count
            is_audible = config.is_audible(track)
            track_notes = [note for note in played_notes if note.track is track]
            canvas.set_row_colour(top, self._row_count, TRACK_COLOURS[track])
            upcoming_colour = blend_colours(TRACK_COLOURS[track], BACKGROUND, 0.45) if is_audible else GRID
            canvas.set_row_colour(top, self._row_count, upcoming_colour, start_x=playhead_x + 1)
            self._draw_roll(
                canvas, top, [*track_notes, *(note for note in upcoming_notes if note.track is track)], first_cell
            )
            velocities = (
                note.velocity for note in track_notes if beat - note.start_beat <= max(note.beats, 0.3) + 1e-6
            )
            self._draw_strip(canvas, track, top, max(velocities, default=0), is_audible)
            if track is melody_track:
                canvas.write(_MELODY_X, top + (self._row_count - 1) // 2, "♪", TEXT)
        _draw_chords(canvas, state, passages, first_cell, playhead_x)
        _draw_markers(canvas, state, first_cell, playhead_x)
        self.paint(canvas)
        if (change_text := format_pending_change(state)) != self._change_text:
            self._change_text = change_text
            self.border_subtitle = Content.styled(change_text, OVERRIDE) if change_text else ""

    def _draw_roll(self, canvas: Canvas, top: int, notes: Sequence[Note], first_cell: int) -> None:
        max_y = 4 * min(self._row_count, canvas.height - top) - 1
        for note in notes:
            (low, high) = _PITCH_RANGES[note.track]
            y = 4 * top + round((high - min(high, max(low, note.pitch))) / (high - low) * max_y)
            start = round(note.start_beat * _DOTS_PER_BEAT) - 2 * first_cell
            end = start + (1 if note.track is Track.DRUMS else max(1, round(note.beats * _DOTS_PER_BEAT) - 1))
            if (start := max(start, 2 * _ROLL_X)) < (end := min(end, 2 * canvas.width)):
                canvas.draw_horizontal_line(start, end, y)

    def _draw_strip(self, canvas: Canvas, track: Track, top: int, velocity: int, is_audible: bool) -> None:
        track_settings = self._settings.tracks[track]
        foreground = TRACK_COLOURS[track]
        y = top + (self._row_count - 1) // 2
        canvas.write(0, y, f"{list(Track).index(track) + 1} ", MUTED)
        canvas.write(2, y, track.title(), foreground if is_audible else MUTED)
        for name, (columns, colour) in _SWITCHES.items():
            colours = (BACKGROUND, colour) if getattr(track_settings, name) else (MUTED, PANEL)
            canvas.write(columns.start, y, f" {name[0].upper()} ", *colours)
        canvas.write(_VARY_COLUMNS.start, y, " V ", MUTED, PANEL)
        canvas.write(_LEVEL_COLUMNS.start, y, "━" * len(_LEVEL_COLUMNS), GRID)
        level = "━" * min(len(_LEVEL_COLUMNS), math.ceil(track_settings.gain / _LEVEL_STEP))
        canvas.write(_LEVEL_COLUMNS.start, y, level, blend_colours(MUTED, foreground, velocity // 16 / 7))
        if self._row_count > 2:
            canvas.write(_LEVEL_COLUMNS.start, y + 1, f"{track_settings.gain:.0%}", MUTED)

    @property
    def _row_count(self) -> int:
        return max(1, (self.size.height - _FIRST_TRACK_Y) // len(self._settings.active_tracks))

    def _locate_pointer(self, event: events.MouseEvent) -> tuple[Track | None, int]:
        x, y = event.get_content_offset_capture(self)
        tracks = self._settings.active_tracks
        index = (y - _FIRST_TRACK_Y) // self._row_count
        return tracks[index] if 0 <= index < len(tracks) else None, x

    async def on_mouse_down(self, event: events.MouseDown) -> None:
        track, x = self._locate_pointer(event)
        if track is None:
            if event.get_content_offset(self):  # the row of chords, not the border
                await self.run_action("app.pick('chords')")
            return
        for name, (columns, _) in _SWITCHES.items():
            if x in columns:
                is_on = getattr(self._settings.tracks[track], name)
                self.post_message(ParameterChangeRequested({f"tracks.{track}.{name}": not is_on}))
        if x in _VARY_COLUMNS:
            self.post_message(ActionRequested("vary", track))
        elif x in _LEVEL_COLUMNS:
            self.post_message(
                ParameterChangeRequested({f"tracks.{track}.gain": (_LEVEL_COLUMNS.index(x) + 1) * _LEVEL_STEP})
            )

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._adjust_gain(event, 0.05)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._adjust_gain(event, -0.05)

    def _adjust_gain(self, event: events.MouseEvent, step: float) -> None:
        track, _ = self._locate_pointer(event)
        if track:
            gain = min(2.0, max(0.0, round(self._settings.tracks[track].gain + step, 2)))
            self.post_message(ParameterChangeRequested({f"tracks.{track}.gain": gain}))


def _collect_upcoming_notes(passages: Sequence[ScheduledPassage], beat: float, config: SequencerConfig) -> list[Note]:
    """Return the notes of `passages` that end after `beat`, at the pitches that will be sent."""
    notes = []
    for passage in passages:
        for note in passage.notes:
            end_beat = note.start_beat + note.beats
            if end_beat <= beat or note.track not in config.tracks:
                continue
            if note.start_beat <= beat and note.track is Track.DRUMS:
                continue
            if (pitch := config.tracks[note.track].map_pitch(note.pitch, note.track is Track.DRUMS)) is None:
                continue
            if note.start_beat < beat or pitch != note.pitch:
                start_beat = max(beat, note.start_beat)
                notes.append(replace(note, pitch=pitch, start_beat=start_beat, beats=end_beat - start_beat))
            else:
                notes.append(note)
    return notes


def _draw_chords(
    canvas: Canvas, state: EngineState, passages: Sequence[ScheduledPassage], first_cell: int, playhead_x: int
) -> None:
    """Draw each chord's symbol where it starts, and name the next chord above the strips."""
    changes = list_chord_changes(passages)
    canvas.set_row_colour(0, 1, MUTED)
    for beat, symbol in changes:
        if (x := round(beat * _CELLS_PER_BEAT) - first_cell) >= _ROLL_X:
            canvas.write(x - 1, 0, f" {symbol}", TEXT if x > playhead_x else MUTED)
    next_symbol = next((symbol for beat, symbol in changes if beat > state.position.beat), None)
    bar = state.position.bar
    if state.settings.chords == "keyboard":
        label = "keyboard"
        text = state.keyboard_chord.format_symbol(bar.key) if state.keyboard_chord and bar else "play a chord"
    else:
        label = "next chord" if changes else ""
        text = next_symbol or ("…" if changes else "")
    canvas.write(2, 0, label, MUTED)
    canvas.write(3 + len(label), 0, text, TEXT)


def _draw_markers(canvas: Canvas, state: EngineState, first_cell: int, playhead_x: int) -> None:
    """Shade the columns of the bar lines, a pending change and the playhead."""
    colours = {}
    if bar := state.position.bar:
        bar_cells = bar.metre.beats * _CELLS_PER_BEAT
        for bar_index in range(-math.ceil(canvas.width / bar_cells), math.ceil(_AHEAD_CELLS / bar_cells) + 2):
            colours[round(bar.start_beat * _CELLS_PER_BEAT + bar_index * bar_cells) - first_cell] = PANEL
    if change := state.pending_change:
        colours[round(change.beat * _CELLS_PER_BEAT) - first_cell] = blend_colours(OVERRIDE, BACKGROUND, 0.6)
    colours[playhead_x] = GRID
    for x, colour in colours.items():
        if _ROLL_X <= x < canvas.width:
            for backgrounds in canvas.backgrounds:
                backgrounds[x] = colour
    if playhead_x < canvas.width and canvas.height and canvas.characters[0][playhead_x] == " ":
        canvas.write(playhead_x, 0, "▼", MUTED)
