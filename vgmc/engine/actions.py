"""One handler for each key of `ACTIONS`. To add an action, add it to that table and register a handler here.

Handlers run one at a time, and take `engine.lock` only while they use a controller.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from vgmc.errors import UserError
from vgmc.mood.types import AXES, Mood
from vgmc.perform.takes import build_dated_path, reserve_path, save_history
from vgmc.score.midi_writer import ScoreWriter
from vgmc.score.notes import Metre, Note, Track
from vgmc.settings.parameters import DEFAULTS, TEMPO_RANGE, parse_track
from vgmc.settings.presets import load_named_preset
from vgmc.settings.value_types import suggest_name

if TYPE_CHECKING:
    from vgmc.engine.engine import Engine

_MAX_PRIMER_BARS = 16


@dataclass(frozen=True)
class ActionCall:
    argument: str | None
    is_from_osc: bool


type ActionHandler = Callable[[Engine, ActionCall], None]
HANDLERS: dict[str, ActionHandler] = {}


def run_action(engine: Engine, name: str, argument: str | None, *, is_from_osc: bool) -> None:
    if name not in HANDLERS:
        raise UserError(f"There is no action named {name!r}. {suggest_name(name, HANDLERS)}")
    HANDLERS[name](engine, ActionCall(argument, is_from_osc))


def _register(name: str) -> Callable[[ActionHandler], ActionHandler]:
    return lambda handler: HANDLERS.setdefault(name, handler)


@_register("play")
def _start_playback(engine: Engine, _: ActionCall) -> None:
    with engine.lock:
        engine.sync.start_link()
        engine.transport.play()


@_register("stop")
def _stop_playback(engine: Engine, _: ActionCall) -> None:
    with engine.lock:
        engine.transport.stop()


@_register("pause")
def _toggle_pause(engine: Engine, _: ActionCall) -> None:
    with engine.lock:
        engine.transport.pause_source(not engine.transport.state.is_source_paused)


@_register("end")
def _end_playback(engine: Engine, _: ActionCall) -> None:
    with engine.lock:
        engine.transport.end()


@_register("panic")
def _send_panic(engine: Engine, _: ActionCall) -> None:
    with engine.lock:
        engine.music.send_panic()
    engine.chord_detector.clear()


@_register("release")
def _release_override(engine: Engine, _: ActionCall) -> None:
    engine.update(dict.fromkeys(AXES))


@_register("record")
def _toggle_recording(engine: Engine, _: ActionCall) -> None:
    with engine.lock:
        if engine.recorder.take:
            engine.notify(f"Saved the take {engine.recorder.finish()}.")
        else:
            engine.notify(f"Recording to {engine.recorder.start(engine.music.seed)}.")


@_register("keep")
def _save_history(engine: Engine, _: ActionCall) -> None:
    with engine.lock:
        history = engine.recorder.history.copy()
    engine.notify(f"Kept the last five minutes as {save_history(history, engine.music.seed)}.")


@_register("loop")
def _toggle_loop(engine: Engine, _: ActionCall) -> None:
    with engine.lock:
        engine.transport.set_looping(not engine.transport.state.is_looping)


@_register("vary")
def _request_variation(engine: Engine, call: ActionCall) -> None:
    track = parse_track(call.argument) if call.argument else None
    if track and track not in engine.settings.active_tracks:
        raise UserError(f"Cannot vary the {track} track: it exists only while melody_track is separate.")
    with engine.lock:
        engine.music.request_variation(track)


@_register("hit")
def _play_hit(engine: Engine, _: ActionCall) -> None:
    with engine.lock:
        if not engine.music.position.running:
            raise UserError("A hit plays on the next beat, so start the music first.")
        engine.music.send_hit()


@_register("tap")
def _tap_tempo(engine: Engine, _: ActionCall) -> None:
    if (sync := engine.settings.sync) != "internal":
        raise UserError(f"The tempo follows the clock source while sync is {sync}. Set sync to internal to tap it.")
    if pulses_per_minute := engine.tap_tempo.add_tap(time.perf_counter()):
        with engine.lock:
            bar = engine.music.position.bar
        engine.set("tempo", TEMPO_RANGE.clip(round(pulses_per_minute * (bar.metre.pulse_beats if bar else 1.0), 1)))


@_register("prime")
def _capture_primer(engine: Engine, _: ActionCall) -> None:
    with engine.lock:
        position = engine.music.position
        played_notes = engine.keyboard.get_notes(position)
        notes = played_notes or engine.music.get_phrase_notes()
    metre = position.bar.metre if position.bar else engine.settings.metre or Metre()
    path, values = save_primer(notes, metre, position.bpm, "played" if played_notes else "phrase")
    engine.update(values)
    if played_notes:
        engine.keyboard.clear()
    with engine.lock:
        engine.transport.set_looping(False)
    engine.notify(f"The primer is now {path.stem}.")


@_register("teach")
def _request_example(engine: Engine, _: ActionCall) -> None:
    with engine.lock:
        valence, arousal = engine.mood.manual
        if valence is None and arousal is None:
            raise UserError("Set the mood that this scene should have first, then teach it.")
        video = engine.mood.video or Mood()
        engine.source.request_example(
            Mood(video.valence if valence is None else valence, video.arousal if arousal is None else arousal)
        )


@_register("unteach")
def _remove_example(engine: Engine, _: ActionCall) -> None:
    engine.remove_last_example()


@_register("preset")
def _switch_preset(engine: Engine, call: ActionCall) -> None:
    engine.apply_preset(load_named_preset(call.argument or ""), keep_devices=call.is_from_osc)


@_register("report")
def _report_state(engine: Engine, _: ActionCall) -> None:
    engine.osc.publish_all()


def save_primer(notes: Sequence[Note], metre: Metre, bpm: float, stem: str) -> tuple[Path, dict[str, object]]:
    """Write `notes` to the user's primers directory. Return the path, and the parameter values that select it."""
    if all(note.track == Track.DRUMS for note in notes):
        raise UserError("There are no pitched notes to make a primer of. Play a few bars first.")
    writer = ScoreWriter()
    writer.set_tempo(0.0, bpm)
    writer.add_barline(0.0, metre)
    bar_count = int(max(note.start_beat for note in notes) // metre.beats) + 1
    first_beat = max(0, bar_count - _MAX_PRIMER_BARS) * metre.beats
    writer.add_notes(
        replace(note, start_beat=note.start_beat - first_beat) for note in notes if note.start_beat >= first_beat
    )
    path = reserve_path(build_dated_path("primers", stem))
    try:
        writer.save(path)
    except OSError as error:
        path.unlink()
        raise UserError(f"Cannot save the primer {path}: {error.strerror}. Free some disk space.") from error
    # `primer_bars` also applies to later primers, so a value below the default would truncate them.
    primer_bars = min(_MAX_PRIMER_BARS, max(DEFAULTS.primer_bars, bar_count))
    return path, {"primer": str(path), "primer_start": None, "primer_bars": primer_bars}
