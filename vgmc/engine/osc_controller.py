"""The engine's side of OSC: its sockets, and when each address is published."""

import select
import threading
import time
from collections.abc import Sequence

from vgmc.control.commands import Command
from vgmc.control.osc_receiver import OscReceiver
from vgmc.control.osc_sender import OscSender
from vgmc.control.router import Router
from vgmc.perform.events import Event, MidiEvent, Position, PulseEvent
from vgmc.settings.parameters import DEFAULTS, Settings
from vgmc.settings.presets import list_preset_names


class OscController:
    """The engine's command lock guards `receiver` and `router`. Replacing `sender` requires both of its locks."""

    def __init__(self) -> None:
        self.router = Router()
        self.sender = OscSender(())
        self.receiver: OscReceiver | None = None
        self.warning: str | None = None
        self.received_seconds = 0.0
        self._settings = DEFAULTS
        self._published: dict[str, object] = {}
        self._select_lock = threading.Lock()  # a socket closed during `select` keeps its port until that returns

    def configure(self, settings: Settings, new_sender: OscSender | None = None) -> None:
        """Publish the changed `settings`, or else switch to `new_sender`, after which `publish_all` must be called."""
        if new_sender:
            self.sender.close()
            self.sender = new_sender
        else:
            self.sender.send_state(settings, self._settings)
        self._settings = settings

    def replace_receiver(self, receiver: OscReceiver | None, warning: str | None) -> None:
        """This waits for `wait_for_input`, so call it without the engine's `lock`."""
        with self._select_lock:
            if self.receiver and self.receiver is not receiver:
                self.receiver.close()
            self.receiver = receiver
        self.warning = warning

    def wait_for_input(self, timeout_seconds: float) -> bool:
        """Return whether a datagram arrives within `timeout_seconds`. Call it without either lock."""
        with self._select_lock:
            if self.receiver:
                return bool(select.select([self.receiver], [], [], timeout_seconds)[0])
        time.sleep(timeout_seconds)
        return False

    def receive(self, settings: Settings) -> list[Command]:
        messages = self.receiver.receive() if self.receiver else []
        self.received_seconds = time.perf_counter()
        return self.router.route_osc(messages, settings)

    def publish_all(self) -> None:
        """Publish every parameter and the presets' names. It lists directories, so call it without `lock`."""
        self.sender.send_state(self._settings)
        self.sender.send_presets(list_preset_names())
        self._published.clear()

    def publish_events(self, events: Sequence[Event]) -> None:
        for event in events:
            if isinstance(event, PulseEvent):
                self._publish_pulse(event)
            elif isinstance(event, MidiEvent) and event.kind == "on" and self._settings.osc_notes:
                self.sender.send_note(event.track, event.number, event.value)

    def publish_position(self, position: Position) -> None:
        """Publish a new beat or chord at `position`. Either can change in the middle of a passage."""
        if position.running and (position.bar is None or position.beat < position.bar.end_beat - 1e-6):
            bar_number = position.bar_number if position.bar else int(position.beat // 4) + 1
            if self._update_if_changed("beat", (bar_number, position.pulse)):
                self.sender.send_beat(bar_number, position.pulse)
            if (symbol := position.chord_symbol) and self._update_if_changed("chord", symbol):
                self.sender.send_chord(symbol)

    def publish_preset(self, name: str | None) -> None:
        if self._update_if_changed("preset", name or "default"):
            self.sender.send("/vgmc/state/preset", name or "default")

    def close(self) -> None:
        self.sender.close()
        if self.receiver:
            self.receiver.close()

    def _publish_pulse(self, pulse: PulseEvent) -> None:
        self.publish_position(
            Position(
                seconds=pulse.seconds,
                beat=pulse.beat,
                bpm=pulse.bpm,
                running=True,
                bar=pulse.bar,
                bar_number=pulse.bar_number,
            )
        )
        if self._update_if_changed("change", pulse.composed_mood):
            self.sender.send_change(pulse.composed_mood)
        if self._update_if_changed("tempo", pulse.bpm):
            self.sender.send_tempo(round(pulse.bpm, 2))

    def _update_if_changed(self, name: str, value: object) -> bool:
        """Store `value` as the last one published for `name`, and return whether it differs."""
        has_changed = self._published.get(name) != value
        self._published[name] = value
        return has_changed
