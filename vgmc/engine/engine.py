"""The live engine: it applies settings and actions to the controllers, and routes their events.

Two locks guard it, and are always taken in this order:

- `_command_lock` serializes commands: API calls, OSC and MIDI input. A command may block while it holds it.
- `lock` guards the controllers. Passages are relayed from the composer to the player under it, with a margin of 20 ms,
  so loading a file or resolving a host must happen before it is taken.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from queue import SimpleQueue
from typing import Self, assert_never

from vgmc.control.chord_detector import ChordDetector
from vgmc.control.commands import Command, RemoteMood, RunAction, SetParameter, TransportUpdate
from vgmc.control.tap_tempo import TapTempo
from vgmc.engine.actions import run_action
from vgmc.engine.logs import configure_logging, log_exceptions, logger
from vgmc.engine.monitor_controller import MonitorController
from vgmc.engine.music_controller import MusicController
from vgmc.engine.osc_controller import OscController
from vgmc.engine.resources import load_resources, validate_models
from vgmc.engine.source_controller import SourceController
from vgmc.engine.state import EngineState, Notice
from vgmc.engine.sync_controller import SyncController
from vgmc.engine.transport import Transport
from vgmc.errors import UserError
from vgmc.mood.curve import Cue
from vgmc.mood.pipeline import MoodPipeline, MoodState
from vgmc.mood.types import AXES, Axis, LabelledExample
from vgmc.perform.events import Event, Position
from vgmc.perform.note_tracker import KeyboardCapture
from vgmc.perform.routing import PortStatus
from vgmc.perform.takes import TakeRecorder
from vgmc.pipeline.configs import build_sequencer_config
from vgmc.score.notes import Track
from vgmc.settings.parameters import PARAMETERS, Settings, get_parameter
from vgmc.settings.presets import Preset, autosave_examples, load_preset, save_preset

_TICK_SECONDS = 1 / 30
_STALL_SECONDS = 2.0
_OSC_WAIT_SECONDS = 0.1  # bounds the time to close or replace the receiver
_OSC_READ_INTERVAL_SECONDS = 0.004  # so that a flood of messages is coalesced


class Engine:
    """Plays from `start` until `close`, in its own threads and processes. It is also a context manager.

    Any thread may call any method. Each returns after the change is made, or raises UserError and changes nothing.
    Call `start` before Textual takes over the terminal.
    """

    def __init__(
        self,
        settings: Settings,
        preset: str | None = None,
        record: Path | None = None,
        paused: bool = False,
        duration_seconds: float | None = None,
    ) -> None:
        self.lock = threading.RLock()
        self._command_lock = threading.RLock()
        # `_mood_pipeline` owns the override, so `_settings` never holds valence or arousal.
        self._settings = replace(settings, valence=None, arousal=None)
        self._mood_pipeline = MoodPipeline(settings)
        self.mood = MoodState(manual=(settings.valence, settings.arousal))
        self.music: MusicController = MusicController(
            settings,
            self.lock,
            get_playback=lambda: self.transport.state,
            on_events=self._handle_events,
            on_midi=lambda data, position: self._tasks.put(partial(self._handle_midi, data, position)),
            on_external_transport=lambda is_playing: self.transport.follow_external(is_playing),
        )
        self.source: SourceController = SourceController(
            settings,
            self.lock,
            self._mood_pipeline,
            get_playback=lambda: self.transport.state,
            on_reading=self._handle_reading,
            on_cue=lambda cue: self._tasks.put(partial(self._apply_cue, cue)),
            on_example=lambda example: self._tasks.put(partial(self._add_example, example)),
            on_error=partial(self.notify, is_error=True),
        )
        self.transport: Transport = Transport(settings, self.music, self.source, duration_seconds)
        self.sync = SyncController(self.music.player.send)
        self.monitor = MonitorController(settings, self.lock)
        self.osc = OscController()
        self.recorder = TakeRecorder()
        self.keyboard = KeyboardCapture()
        self.chord_detector = ChordDetector()
        self.tap_tempo = TapTempo()
        self.should_exit = False  # set by `quit` and at the end of the duration; the caller must then `close`
        self._workers = (
            self.music.player,
            self.music.composer,
            self.music.connections.worker,
            self.source.worker,
            self.monitor.worker,
        )
        self._preset_name = preset
        self._record_path = record
        self._starts_paused = paused
        self._unsaved_examples: list[LabelledExample] = []
        self._notices: deque[Notice] = deque(maxlen=20)
        self._logged_warnings: tuple[str, ...] = ()
        self._next_status_seconds = 0.0
        # Commands from the workers' reader threads, which must not wait for `_command_lock`. None ends the queue.
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._task_thread = threading.Thread(target=self._run_tasks, name="tasks", daemon=True)
        self._tick_thread = threading.Thread(target=self._run_ticks, name="ticks", daemon=True)
        self._osc_thread = threading.Thread(target=self._receive_osc, name="osc", daemon=True)
        self._closing = threading.Event()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        configure_logging()
        try:
            settings = self.settings
            validate_models(settings, None)
            with self.lock:
                self.transport.start(is_paused=self._starts_paused)
                self.music.composer.start()  # first, because it is the slowest to load
            self._apply_settings(settings, AXES, is_initial=True)
            with self.lock:
                if self._record_path:
                    self.notify(f"Recording to {self.recorder.start(self.music.seed, self._record_path)}.")
                self.music.start()
            if not self.monitor.is_on:
                self.notify("The monitor is off: listen in a DAW or synth, or set monitor to on.")
            logger.info("Playing %s with seed %s.", self.source.state.label, self.music.seed)
        except BaseException:
            self.close()
            raise
        for thread in (self._task_thread, self._tick_thread, self._osc_thread):
            thread.start()

    def close(self) -> None:
        """Release every note, end the workers and finish the take. Idempotent.

        Raises UserError, after all of that, if the take cannot be saved in any directory."""
        if self._closing.is_set():
            return
        self._closing.set()
        for thread in (self._tick_thread, self._osc_thread):
            if thread.is_alive():
                thread.join()
        with self._command_lock:
            with self.lock:
                for worker in (self.music.composer, self.source.worker, self.monitor.worker):
                    worker.close_channel()
            self.music.close()
            self.monitor.worker.join(timeout_seconds=0.5)  # so that it closes its device
            self.music.composer.join()
            self.source.worker.join()
        self._tasks.put(None)
        if self._task_thread.is_alive():
            self._task_thread.join()
        with self._command_lock, self.lock:
            self._autosave_examples()
            self.osc.close()
            self.sync.close()
            self._finish_take_at_exit()

    def quit(self) -> None:
        """Set `should_exit`. Safe in a signal handler."""
        self.should_exit = True

    @property
    def settings(self) -> Settings:
        """The current settings, with the override in `valence` and `arousal`."""
        valence, arousal = self.mood.manual
        return replace(self._settings, valence=valence, arousal=arousal)

    @property
    def state(self) -> EngineState:
        with self.lock:
            position = self.music.position
            playback = self.transport.state
            change = self.music.latest_change
            return EngineState(
                settings=self.settings,
                preset=self._preset_name,
                seed=self.music.seed,
                mood=self.mood,
                source=self.source.state,
                position=position,
                notes=self.music.note_tracker.get_notes(position.beat),
                passages=self.music.passages,
                pending_change=change if change and change.beat > position.beat else None,
                keyboard_chord=self.music.keyboard_chord,
                playing=playback.is_playing,
                leader=self.music.sync_status,
                ending=playback.end_beat is not None,
                looping=playback.is_looping,
                monitoring=self.monitor.is_on,
                take=self.recorder.take.path if self.recorder.take else None,
                ports=self.music.port_status or PortStatus(),
                osc_in=receiver.address if (receiver := self.osc.receiver) else None,
                last_osc=self.osc.router.last_osc,
                last_midi=self.osc.router.last_midi,
                osc_error=self.osc.router.osc_error,
                learning=self.osc.router.learning,
                unsaved_example_count=len(self._unsaved_examples),
                warnings=self._collect_warnings(),
                notices=tuple(self._notices),
            )

    def set(self, name: str, value: object) -> None:
        """Set the parameter with the dotted `name` to `value`, which may be text."""
        self.update({name: value})

    def update(self, values: Mapping[str, object]) -> None:
        """Set several parameters atomically, such as both axes of the mood."""
        with self._command_lock:
            self._apply_settings(self._settings.with_values(values), {get_parameter(name).name for name in values})

    def do(self, action: str, argument: str | None = None, *, is_from_osc: bool = False) -> None:
        """Run `action`, a key of `vgmc.settings.mappings.ACTIONS`."""
        with self._command_lock:
            run_action(self, action, argument, is_from_osc=is_from_osc)

    def load_preset(self, name_or_path: str) -> None:
        self.apply_preset(load_preset(name_or_path))

    def apply_preset(self, preset: Preset, *, keep_devices: bool = False) -> None:
        """Switch to `preset`. With `keep_devices`, its device and port settings are ignored."""
        if keep_devices:
            values = {name: value for name, value in preset.values.items() if not PARAMETERS[name].is_device_setting}
            preset = replace(preset, values=values)
        with self._command_lock:
            if preset.examples is not None:
                self._autosave_examples()
            self._apply_settings(preset.apply(self._settings), preset.values.keys())
            self._preset_name = preset.name

    def save_preset(self, name: str, overwrite: bool = False) -> Path:
        """Save the settings as the preset `name`. Raises PresetExistsError if it exists and `overwrite` is false."""
        with self._command_lock:
            path = save_preset(name, self.settings, overwrite)
            self._preset_name = name
            self._unsaved_examples.clear()
        return path

    def learn(self, target: str | None) -> None:
        """Map the next control that moves to `target`, a parameter or an action. None cancels."""
        with self._command_lock:
            self.osc.router.learn(target)

    def pause(self, paused: bool = True) -> None:
        """Pause or resume the source. The music continues."""
        with self.lock:
            self.transport.pause_source(paused)

    def seek(self, seconds: float) -> None:
        """Move a file, a curve or the demo to `seconds`."""
        with self.lock:
            self.source.seek(seconds)

    def set_thumbnail_size(self, size: tuple[int, int] | None) -> None:
        """Fit `state.source.thumbnail` inside `size`, (width, height) in pixels. None disables it."""
        with self.lock:
            self.source.set_thumbnail_size(size)

    def remove_last_example(self) -> None:
        with self._command_lock:
            if not self._settings.examples:
                raise UserError("Nothing has been taught, so there is nothing to undo.")
            self._set_examples(self._settings.examples[:-1])
            del self._unsaved_examples[-1:]
            self.notify(f"Removed the last example; {len(self._settings.examples)} left.")

    def notify(self, text: str, is_error: bool = False) -> None:
        """Add `text` to `state.notices` and to the log."""
        with self.lock:
            self._notices.append(Notice(self._notices[-1].number + 1 if self._notices else 1, text, is_error))
        logger.info(text)

    def _apply_settings(self, settings: Settings, assigned_names: Container[str], *, is_initial: bool = False) -> None:
        """Load what `settings` needs without `lock`, which may raise UserError, and then commit with it.

        Only an axis in `assigned_names` changes the override. Call it with `_command_lock` held, and not `lock`."""
        overrides: dict[Axis, float | None] = {axis: settings.get(axis) for axis in AXES if axis in assigned_names}
        settings = replace(settings, valence=None, arousal=None)
        previous_settings = None if is_initial else self._settings
        if previous_settings:
            validate_models(settings, previous_settings)
        resources = load_resources(settings, previous_settings, self.music.primer, self.music.theme, self.osc.receiver)
        if resources.osc_input:
            self.osc.replace_receiver(*resources.osc_input)
        with self.lock:
            self._settings = self._mood_pipeline.settings = settings
            self.sync.configure(settings, resources.link)
            self.source.configure(settings)
            self.transport.configure(settings, resources.source)
            for axis, value in overrides.items():
                self._mood_pipeline.set_override(axis, value, time.perf_counter())
            if overrides:
                self._update_mood()
            self.music.configure(settings, resources.primer, resources.theme)
            self.monitor.configure(settings)
            self.osc.configure(self.settings, resources.osc_sender)
        for notice in resources.source.notices if resources.source else ():
            self.notify(notice)
        if resources.osc_sender:
            self.osc.publish_all()

    def _run_tasks(self) -> None:
        while task := self._tasks.get():
            with log_exceptions("the task thread"), self._command_lock:
                task()

    def _receive_osc(self) -> None:
        while not self._closing.wait(_OSC_READ_INTERVAL_SECONDS):
            with log_exceptions("the OSC thread"):
                if self.osc.wait_for_input(timeout_seconds=_OSC_WAIT_SECONDS):
                    with self._command_lock:
                        self._dispatch_commands(self.osc.receive(self.settings), is_from_osc=True)

    def _handle_midi(self, data: tuple[int, ...], position: Position) -> None:
        if self._closing.is_set():
            return
        if commands := self.osc.router.route_midi(data, self.settings):
            self._dispatch_commands(commands)
        else:
            self.keyboard.handle_message(data, position)
            if chord := self.chord_detector.handle_message(data, position.seconds):
                with self.lock:
                    self.music.set_keyboard_chord(chord)

    def _dispatch_commands(self, commands: Sequence[Command], *, is_from_osc: bool = False) -> None:
        """Run `commands` in order. A UserError becomes a notice, and the rest still run."""
        axis_values: dict[str, object] = {}  # consecutive axes are set together, so that no half-updated mood plays
        for command, next_command in zip_longest(commands, commands[1:]):
            try:
                match command:
                    case SetParameter(name, value) if name in AXES:
                        axis_values[name] = value
                        if not (isinstance(next_command, SetParameter) and next_command.name in AXES):
                            self.update(axis_values)
                            axis_values = {}
                    case SetParameter(name, value):
                        self.set(name, value)
                    case RunAction(action, argument):
                        self.do(action, argument, is_from_osc=is_from_osc)
                    case RemoteMood(mood):
                        with self.lock:
                            self.source.add_remote_reading(mood)
                    case TransportUpdate():
                        with self.lock:
                            self.sync.handle_transport_update(command, self.osc.received_seconds)
                    case _:
                        assert_never(command)
            except UserError as error:
                self.notify(str(error), is_error=True)

    def _apply_cue(self, cue: Cue) -> None:
        if self._closing.is_set():
            return
        try:
            if cue.values:
                self.update(dict(cue.values))
        except UserError as error:
            self.notify(str(error), is_error=True)
        with self.lock:
            self.music.set_silenced(cue.event == "silence")
            if cue.event == "hit":
                self.music.send_hit()

    def _add_example(self, example: LabelledExample) -> None:
        self._set_examples((*self._settings.examples, example))
        self._unsaved_examples.append(example)
        self.notify(f"Taught example {len(self._settings.examples)}. Release the override to hear its effect.")

    def _set_examples(self, examples: tuple[LabelledExample, ...]) -> None:
        with self.lock:
            self._settings = replace(self._settings, examples=examples)
            self.source.configure(self._settings)

    def _autosave_examples(self) -> None:
        """Save the examples as a new preset, if any is unsaved. Call it before discarding them."""
        if self._unsaved_examples:
            try:
                self.notify(f"Saved the taught examples as the preset {autosave_examples(self.settings)}.")
            except UserError as error:
                self.notify(f"The taught examples were not saved. {error}", is_error=True)
            self._unsaved_examples.clear()

    def _finish_take_at_exit(self) -> None:
        """Save the open take, in a fallback directory if necessary. Raise UserError if part of it is lost."""
        if not self.recorder.take:
            return
        try:
            self.do("record")
        except UserError as error:
            self.notify(str(error), is_error=True)
            path = self.recorder.finish_in_fallback_directory()
            self.notify(f"Saved the complete take as {path} instead.", is_error=True)

    def _handle_reading(self) -> None:
        self._update_mood(should_publish=False)
        if self.mood.video:
            self.osc.sender.send_video(self.mood.video, self.source.state.motion, self.source.state.sound or 0.0)

    def _handle_events(self, events: list[Event]) -> None:
        self.transport.handle_events(events)
        self.monitor.play(events)
        self.source.report_music(events)
        self.osc.publish_events(events)
        self.recorder.add(events)

    def _update_mood(self, *, should_publish: bool = True) -> None:
        previous_override = self.mood.manual
        self.mood = self._mood_pipeline.advance(time.perf_counter())
        if should_publish:
            self.osc.sender.send_mood(self.mood.expression)
        self.music.set_mood(self.mood)
        if self.mood.manual != previous_override:
            self.osc.configure(self.settings)

    def _run_ticks(self) -> None:
        due_seconds = time.perf_counter()
        while not self._closing.wait(max(0.001, due_seconds - time.perf_counter())):
            with log_exceptions("the tick thread"), self.lock:
                now_seconds = time.perf_counter()
                if now_seconds > due_seconds + _STALL_SECONDS:
                    logger.warning("The machine was asleep or stalled for %.1f s.", now_seconds - due_seconds)
                due_seconds = max(due_seconds + _TICK_SECONDS, now_seconds)
                self._tick(now_seconds)

    def _tick(self, now_seconds: float) -> None:
        self.source.advance(now_seconds)
        self._update_mood()
        self.osc.publish_position(self.music.position)
        self.osc.publish_preset(self._preset_name)
        self.sync.poll_link(self.music.position)
        self.transport.plan_ending()
        if event := self.transport.poll_schedule(now_seconds, self.mood):
            if event.starts_playback:
                self.sync.start_link()
            self.notify(event.value)
        self.recorder.autosave(now_seconds)
        if self.transport.remaining_seconds <= 0:
            self.should_exit = True
        for worker in self._workers:
            worker.poll(now_seconds)
        if now_seconds >= self._next_status_seconds:
            self._next_status_seconds = now_seconds + 1
            self._publish_status()

    def _publish_status(self) -> None:
        warnings = self._collect_warnings()
        is_playing = self.transport.state.is_playing and not self.transport.is_waiting_for_sync
        self.osc.sender.send_status(is_playing, warnings[0] if warnings else None)
        for warning in {*warnings} - {*self._logged_warnings}:
            logger.warning(warning)
        self._logged_warnings = warnings

    def _collect_warnings(self) -> tuple[str, ...]:
        warnings = (
            *self.music.warnings,
            self.sync.get_warning(self.music.sync_status),
            self.source.warning,
            self.monitor.worker.error,
            self._get_silence_warning(),
            self.recorder.warning,
            self.osc.warning,
        )
        return tuple(warning for warning in warnings if warning)

    def _get_silence_warning(self) -> str | None:
        if not any(map(build_sequencer_config(self._settings).is_audible, Track)):
            return "Nothing can be heard: every track is silenced. Unmute one, or clear the solo."
        is_monitor_playing = self.monitor.is_on and not self.monitor.worker.error
        if self.music.port_status and not self.music.port_status.outputs and not is_monitor_playing:
            return "Nothing can be heard: no MIDI port is open, and the monitor is not playing. OSC and takes work."
        return None
