"""The engine's side of the composer and the player. It keeps what they were sent, so that either can be restarted."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from multiprocessing.sharedctypes import RawArray
from typing import assert_never

from vgmc.compose.styles import STYLE_SPECS
from vgmc.engine.connection_controller import ConnectionController
from vgmc.engine.logs import logger
from vgmc.engine.state import PlaybackState
from vgmc.engine.sync_controller import ExternalTempo
from vgmc.engine.workers.messages import (
    ChangeReport,
    ComposerInit,
    ComposerRequest,
    ComposerResponse,
    ComposerUpdate,
    ForceChord,
    Hit,
    Panic,
    PlayerInit,
    PlayerReport,
    PlayerRequest,
    PlayerResponse,
    PortsConnected,
    Stop,
)
from vgmc.engine.workers.supervisor import WorkerSupervisor
from vgmc.mood.pipeline import MoodState
from vgmc.perform.events import Event, MidiEvent, Position, PulseEvent
from vgmc.perform.note_tracker import NoteTracker
from vgmc.perform.ports import KEY_COUNT, has_sounding_notes
from vgmc.perform.routing import PortStatus
from vgmc.perform.sequencer import SequencerConfig
from vgmc.perform.sync.transport import SyncStatus
from vgmc.perform.timeline import PassageTimeline, ScheduledPassage
from vgmc.pipeline.configs import (
    build_compose_request,
    build_midi_routing,
    build_sequencer_config,
    build_sync_config,
    resolve_seed,
)
from vgmc.pipeline.scheduler import ScheduledChange, find_change_beat
from vgmc.score.harmony import Chord, Key
from vgmc.score.notes import SUSTAIN_CC, Note, Track
from vgmc.score.primer import Primer
from vgmc.score.quantized import Part
from vgmc.score.theme import Theme
from vgmc.settings.parameters import Settings

_HISTORY_BEATS = 128
_MIN_EXPRESSION_CHANGE = 0.01  # under half a step of any controller or velocity, so not worth waking the player
_CHORD_GRACE_SECONDS = 0.03  # a chord that was played before a quantize point can arrive this long after it
_LATE_WARNING_SECONDS = 10.0  # so that a repeatedly late composer causes one warning, not one per bar
_PLAYER_HEARTBEAT_TIMEOUT_SECONDS = 1.5
_PLAYER_EXIT_TIMEOUT_SECONDS = 2.0
_NOTE_RELEASE_TIMEOUT_SECONDS = 8.0  # a replacement player must first wait for JACK to remove the old one's clients
_COMPOSER_HEARTBEAT_TIMEOUT_SECONDS = 8.0  # the player vamps meanwhile


class MusicController:
    """`on_midi` receives each MIDI input message with its position, and `on_external_transport` whether the sync source
    has started or stopped. Call every method but `close` with `lock` held."""

    def __init__(
        self,
        settings: Settings,
        lock: threading.RLock,
        *,
        get_playback: Callable[[], PlaybackState],
        on_events: Callable[[list[Event]], None],
        on_midi: Callable[[tuple[int, ...], Position], None],
        on_external_transport: Callable[[bool], None],
    ) -> None:
        self.seed = resolve_seed(settings.seed)
        self.primer: Primer | None = None
        self.theme: Theme | None = None
        self.port_status: PortStatus | None = None  # None until the player has opened the ports
        self.sync_status: SyncStatus | None = None  # None with internal sync
        self.note_tracker = NoteTracker()
        self.keyboard_chord: Chord | None = None  # with `chords: keyboard`, once one has been played
        self.latest_change: ScheduledChange | None = None
        self._settings = settings
        self._lock = lock
        self._get_playback = get_playback
        self._on_events = on_events
        self._is_silenced = False
        self._on_midi = on_midi
        self._on_external_transport = on_external_transport
        self._external_tempo = ExternalTempo()
        self._mood = MoodState()
        self._sent_expression = self._mood.expression
        self._position = Position()
        self._timeline = PassageTimeline()
        self._sent_update: ComposerUpdate | None = None
        self._opening_key: Key | None = None
        self._variation = 0
        self._track_variation: tuple[Track, int] | None = None
        self._composed_beat = 0.0
        self._lateness_seconds: deque[float] = deque(maxlen=20_000)
        self._late_warning_until_seconds = 0.0
        self._is_closing = False
        self._note_states = RawArray("B", KEY_COUNT)
        self.connections = ConnectionController(lock, lambda names: self.player.send(PortsConnected(names)))
        self.player: WorkerSupervisor[PlayerInit | PlayerRequest, PlayerResponse] = WorkerSupervisor(
            "player",
            lock,
            on_start=self._initialize_player,
            on_message=self._handle_player_response,
            heartbeat_timeout_seconds=_PLAYER_HEARTBEAT_TIMEOUT_SECONDS,
            shared=(self._note_states, self.connections.has_stale_ports),
        )
        self.composer: WorkerSupervisor[ComposerInit | ComposerRequest, ComposerResponse] = WorkerSupervisor(
            "composer",
            lock,
            on_start=self._initialize_composer,
            on_message=self._handle_composer_response,
            heartbeat_timeout_seconds=_COMPOSER_HEARTBEAT_TIMEOUT_SECONDS,
        )

    @property
    def position(self) -> Position:
        return self._position.extrapolate(time.perf_counter())

    @property
    def passages(self) -> tuple[ScheduledPassage, ...]:
        """The recent and the upcoming passages, without those that a change is about to replace."""
        return tuple(passage for passage in self._timeline.passages if passage.start_beat < self._composed_beat)

    @property
    def warnings(self) -> list[str | None]:
        late_warning = None
        if time.perf_counter() < self._late_warning_until_seconds:
            late_warning = (
                "The composer is late, so the last bar repeats. Close other programs, or choose a smaller model."
            )
        port_errors = self.port_status.errors if self.port_status else ()
        return [
            self.player.error,
            self.composer.error or late_warning,
            *port_errors,
            *self.connections.warnings,
            self._get_keyboard_warning(),
        ]

    def start(self) -> None:
        """Start the player, and send the first request to the composer, which must have been started."""
        self.player.start()
        self.update_composer()

    def close(self) -> None:
        """End the player and the patchbay. If notes are left sounding, first run a player that only releases them."""
        self._is_closing = True
        self.player.close(_PLAYER_EXIT_TIMEOUT_SECONDS)  # its last report holds the last note-offs
        if has_sounding_notes(self._note_states[:]) or not self.connections.is_restored.is_set():
            with self._lock:
                self.player.start()
            self.connections.is_restored.wait(_NOTE_RELEASE_TIMEOUT_SECONDS)
            self.player.close(_PLAYER_EXIT_TIMEOUT_SECONDS)
        self.connections.worker.close(timeout_seconds=0.5)  # so that it closes its client
        if lateness := sorted(self._lateness_seconds):
            milliseconds = (1000 * lateness[round(quantile * (len(lateness) - 1))] for quantile in (0.5, 0.99, 1))
            logger.info(
                "Lateness of the last %d notes: median %.3f, p99 %.3f, max %.3f ms.", len(lateness), *milliseconds
            )

    def configure(self, settings: Settings, primer: Primer | None, theme: Theme | None) -> None:
        previous_settings = self._settings
        self._settings = settings
        self.primer = primer
        self.theme = theme
        if settings.chords != "keyboard" and self.keyboard_chord:
            self.keyboard_chord = None
            self.player.send(ForceChord(None, 0.0))
        for build_config in (self._build_sequencer_config, build_midi_routing, build_sync_config):
            if (config := build_config(settings)) != build_config(previous_settings):
                self.player.send(config)
        if settings.seed not in (None, self.seed) or settings.composer != previous_settings.composer:
            self.seed = self.seed if settings.seed is None else settings.seed
            self.composer.start()
        self.update_composer()

    def set_mood(self, mood: MoodState) -> None:
        previous_mood = self._mood
        self._mood = mood
        has_moved = mood.expression.compute_distance(self._sent_expression) >= _MIN_EXPRESSION_CHANGE
        if has_moved or mood.manual != previous_mood.manual:
            self._sent_expression = mood.expression
            self.player.send(mood.expression)
        if mood.held != previous_mood.held:
            self.update_composer()

    def set_silenced(self, is_silenced: bool) -> None:
        """Mute every track for a cue sheet's silence, or end that. The settings are unchanged."""
        if is_silenced != self._is_silenced:
            self._is_silenced = is_silenced
            self.player.send(self._build_sequencer_config(self._settings))

    def _build_sequencer_config(self, settings: Settings) -> SequencerConfig:
        config = build_sequencer_config(settings)
        if not self._is_silenced:
            return config
        return replace(config, tracks={track: replace(value, mute=True) for track, value in config.tracks.items()})

    def send_panic(self) -> None:
        self.player.send(Panic())

    def send_hit(self) -> None:
        self.player.send(Hit(has_drums=STYLE_SPECS[self._settings.style].allowed_arousal[Part.DRUMS] < math.inf))

    def set_keyboard_chord(self, chord: Chord) -> None:
        """With `chords: keyboard`, send `chord` to the player for the next quantize point, and to the composer."""
        if self._settings.chords != "keyboard" or chord == self.keyboard_chord:
            return
        self.keyboard_chord = chord
        position = self.position
        beat = position.beat
        if position.running:
            earliest_beat = beat - _CHORD_GRACE_SECONDS * position.bpm / 60
            beat = find_change_beat(earliest_beat, position.bar, self._settings.quantize)
        self.player.send(ForceChord(chord, beat))
        self.update_composer()

    def request_variation(self, track: Track | None = None) -> None:
        """Vary `track` while the others repeat their phrase, or vary every track if it is None."""
        if track:
            self._track_variation = track, self._track_variation[1] + 1 if self._track_variation else 1
        else:
            self._variation += 1
        self.update_composer()

    def get_phrase_notes(self) -> list[Note]:
        """Return the current phrase, with the previous one if it is incomplete. Beat 0 is the first bar line."""
        position = self.position
        end_beat = position.bar.end_beat if position.bar else position.beat
        passages = [passage for passage in self._timeline.passages if passage.start_beat < end_beat]
        if position.bar:
            phrase_ends = sorted({passage.bar.phrase_end_beat for passage in passages if passage.bar})
            phrase_ends = phrase_ends[-1:] if end_beat >= position.bar.phrase_end_beat else phrase_ends[-2:]
            passages = [passage for passage in passages if passage.bar and passage.bar.phrase_end_beat in phrase_ends]
        if not passages:
            return []
        first_beat = (passages[0].bar or passages[0]).start_beat
        return [note for passage in passages for note in passage.shift(-first_beat).notes]

    def update_composer(self) -> None:
        """Send the current request to the composer, if it has changed."""
        playback = self._get_playback()
        request = build_compose_request(self._settings, self._mood.held, self.primer, playback.end_beat, self.theme)
        request = replace(
            request,
            opening_key=self._opening_key,
            variation=self._variation,
            track_variation=self._track_variation,
            constraints=replace(request.constraints, chords=(self.keyboard_chord, self.keyboard_chord)),
        )
        update = ComposerUpdate(self._external_tempo.apply(request), self._settings.quantize, playback.is_looping)
        if update != self._sent_update and self.player.is_started:
            self._sent_update = update
            self.composer.send(update)

    def _get_keyboard_warning(self) -> str | None:
        if self._settings.chords == "keyboard" and self.port_status and not self.port_status.inputs:
            return "chords is keyboard, but no MIDI input is open. Set midi_in to part of the keyboard's name."
        return None

    def _initialize_composer(self) -> None:
        self.latest_change = None
        self.composer.send(ComposerInit(self._settings.composer, self.seed))
        self.composer.send(self._position)
        self._sent_update = None
        self._opening_key = self._position.bar.key if self._position.bar else None
        self.update_composer()

    def _initialize_player(self) -> None:
        position = self.position
        self._dispatch_events(
            [
                MidiEvent(seconds=position.seconds, beat=position.beat, track=track, kind="off", number=pitch, value=0)
                for track, pitch in self.note_tracker.held_notes
            ]
        )
        if self.port_status:
            self._dispatch_events([MidiEvent(position.seconds, position.beat, Track.PIANO, "control", SUSTAIN_CC, 0)])
            self.player.error = self.player.error or "The player stopped, and is being restarted."
            self.connections.handle_player_restart()
        self.player.send(
            PlayerInit(
                sequencer_config=self._build_sequencer_config(self._settings),
                routing=build_midi_routing(self._settings),
                sync_config=build_sync_config(self._settings),
                seed=self.seed,
                mood=self._sent_expression,
                position=position,
            )
        )
        if self._is_closing or not self._get_playback().is_playing:
            self.player.send(Stop())
        self.player.send(ForceChord(self.keyboard_chord, position.beat))
        for passage in self._timeline.passages:
            if passage.end_beat > position.beat:
                self.player.send(passage)

    def _handle_composer_response(self, response: ComposerResponse) -> None:
        match response:
            case ScheduledPassage():
                self._relay_passage(response)
            case ChangeReport(change):
                self.latest_change = change
            case _:
                assert_never(response)

    def _relay_passage(self, passage: ScheduledPassage) -> None:
        self.player.send(passage)
        self.composer.error = None
        self._timeline.splice(passage)
        self._composed_beat = passage.end_beat
        self._timeline.drop_before(self._position.beat - _HISTORY_BEATS)

    def _handle_player_response(self, response: PlayerResponse) -> None:
        self.player.error = None
        match response:
            case PortStatus():
                self.port_status = response
                self.connections.set_ports(response.api, self._settings.name, response.own_ports)
            case PlayerReport():
                self._handle_player_report(response)
            case _:
                assert_never(response)

    def _handle_player_report(self, report: PlayerReport) -> None:
        was_running = self._position.running
        self._position = report.position
        if was_running != report.position.running or any(isinstance(event, PulseEvent) for event in report.events):
            self.composer.send(report.position)
        self._set_sync_status(report.sync_status)
        self._lateness_seconds.extend(report.lateness_seconds)
        self._dispatch_events(report.events)
        for data in report.midi_input:
            self._on_midi(data, self.position)

    def _set_sync_status(self, status: SyncStatus | None) -> None:
        was_playing = self.sync_status is not None and self.sync_status.state == "playing"
        self.sync_status = status
        if self._external_tempo.update(status, self._position):
            self.update_composer()
        if status and (is_playing := status.state == "playing") != was_playing:
            self._on_external_transport(is_playing)

    def _dispatch_events(self, events: list[Event]) -> None:
        for event in events:
            match event:
                case MidiEvent(kind="on"):
                    self.note_tracker.note_on(event.track, event.number, event.value, event.beat)
                case MidiEvent(kind="off"):
                    self.note_tracker.note_off(event.track, event.number, event.beat)
                case PulseEvent(vamp=True):
                    self._late_warning_until_seconds = time.perf_counter() + _LATE_WARNING_SECONDS
        if events:
            self._on_events(events)
