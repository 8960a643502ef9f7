"""Converts OSC and MIDI messages to commands, by vgmc's own addresses, the user's mappings and MIDI learn."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from vgmc.control.commands import Command, RemoteMood, RunAction, SetParameter, TransportUpdate
from vgmc.control.osc_receiver import OscMessage
from vgmc.control.repeats import RepeatDetector
from vgmc.errors import UserError
from vgmc.mood.types import AXES, Mood
from vgmc.redaction import quote_value, redact_secrets
from vgmc.score.notes import Metre
from vgmc.settings.mappings import ACTIONS, Control, ControlMapping
from vgmc.settings.parameters import PARAMETERS, Parameter, Settings, get_parameter, parse_track, validate_mapping
from vgmc.settings.presets import list_preset_names
from vgmc.settings.value_types import BooleanType, ChoiceType, NumberType, PathType, suggest_name

_NOTE_ON = 0x90
_CONTROL_CHANGE = 0xB0
_PROGRAM_CHANGE = 0xC0
_BANK_SELECTS = (0, 32)
_MIN_BPM = 10
_MAX_BPM = 999
_MAX_BEAT = 10**7

ControlValue = float | str | None  # a position from 0 to 1, text, or None for a press without a value


class Router:
    """Routing never raises: the reason for rejecting a message is stored for display.

    Each command's value is valid alone, but `Settings.with_values` may still reject a combination.
    """

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self._repeats = RepeatDetector(clock)
        self.learning: str | None = None  # the target that waits for a control
        self.last_osc: str | None = None
        self.last_midi: str | None = None
        self.osc_error: str | None = None  # why the newest OSC message was rejected
        self._positions: dict[Control, ControlValue] = {}

    def learn(self, target: str | None) -> None:
        """Map the next control that moves to `target`, by a command that sets `mappings`. None cancels."""
        if target is not None:
            validate_mapping(ControlMapping(Control("/any control"), target))
        self.learning = target

    def route_osc(self, messages: Sequence[OscMessage], settings: Settings) -> list[Command]:
        commands: list[Command] = []
        displayed_message = None
        for message in messages:
            try:
                commands += self._route_message(message, settings)
                if message.address != "/vgmc/transport":  # sent 20 times per second, it would hide all other messages
                    displayed_message = message
                    self.osc_error = None
            except UserError as error:
                displayed_message = message
                self.osc_error = redact_secrets(str(error))
        if displayed_message:
            self.last_osc = str(displayed_message)
        return _coalesce_commands(commands)

    def route_midi(self, data: Sequence[int], settings: Settings) -> list[Command]:
        """Route one MIDI message. Only note-on, control change and program change are used."""
        position: ControlValue
        match data[0] & 0xF0 if data else None, list(data[1:]):
            case status, [number, value] if status == _CONTROL_CHANGE or (status == _NOTE_ON and value):
                kind = "cc" if status == _CONTROL_CHANGE else "note"
                position = value / 127
            case status, [number] if status == _PROGRAM_CHANGE:
                kind = "program"
                position = None
            case _:
                return []
        control = Control(kind, number, (data[0] & 0x0F) + 1)
        self.last_midi = str(control) + ("" if position is None else f": {data[2]}")
        if self.learning and self.learning != "va" and not (kind == "cc" and number in _BANK_SELECTS and not position):
            return self._bind(control, position, settings)
        try:
            return list(self._apply_mappings(control, position, settings))
        except UserError as error:
            self.last_midi += f" ({error})"
            return []

    def _route_message(self, message: OscMessage, settings: Settings) -> list[Command]:
        if message.address.startswith("/vgmc/"):
            vgmc_commands = list(_parse_vgmc_message(message))
            return [] if self._check_action_repeat(message, vgmc_commands) else vgmc_commands
        positions: list[ControlValue] = [*message.arguments[:9]] or [None]
        if self.learning:
            number = 2 if self.learning == "arousal" and len(positions) > 1 else 1
            return self._bind(Control(message.address, number), positions[number - 1], settings)
        commands: list[Command] = []
        for number, position in enumerate(positions, 1):
            commands += self._apply_mappings(Control(message.address, number), position, settings)
        return commands

    def _check_action_repeat(self, message: OscMessage, commands: Sequence[Command]) -> bool:
        """Whether a valid `/vgmc/do/` message repeats a held value. One without arguments is always a press."""
        if not message.address.startswith("/vgmc/do/") or not message.arguments:
            return False
        is_text = bool(commands) and isinstance(message.arguments[0], str)
        return self._repeats.check_repeat(
            message.address, _join_arguments(message.arguments) if is_text else bool(commands)
        )

    def _check_control_repeat(self, control: Control, position: ControlValue, mapping: ControlMapping) -> bool:
        """Whether `position` repeats a held value. A note or a message without arguments is always a press."""
        if position is None or control.kind == "note":
            return False
        value = position if isinstance(position, str) else _normalize(position, mapping) >= 0.5
        return self._repeats.check_repeat((control, mapping.target, mapping.invert), value)

    def _bind(self, control: Control, position: ControlValue, settings: Settings) -> list[Command]:
        if control.is_osc and Control.parse(str(control)) != control:  # it could not be saved in a preset
            raise UserError(
                f"{quote_value(control.kind)} cannot be learnt. Give that control an address with no spaces."
            )
        mapping = ControlMapping(control, self.learning or "")
        self.learning = None
        self._positions[control] = position
        self._check_control_repeat(control, position, mapping)  # a button may stay held after it is learnt
        other_mappings = tuple(other for other in settings.mappings if not other.control.matches(control))
        return [SetParameter("mappings", (*other_mappings, mapping))]

    def _apply_mappings(self, control: Control, position: ControlValue, settings: Settings) -> Iterator[Command]:
        previous_position = self._positions.get(control, 0.0)
        for mapping in settings.mappings:
            if mapping.target == "va":
                if control.kind == mapping.control.kind and 0 <= (axis := control.number - mapping.control.number) < 2:
                    yield _convert_normalized_value(PARAMETERS[AXES[axis]], position, mapping)
            elif mapping.control.matches(control):
                self._positions[control] = position
                is_repeat = self._check_control_repeat(control, position, mapping)
                yield from _apply_mapping(mapping, position, previous_position, settings, is_repeat)


def _coalesce_commands(commands: Iterable[Command]) -> list[Command]:
    """Keep each parameter's newest value, without reordering it across an action, which may depend on it."""
    coalesced: list[Command] = []
    newest: dict[str | type, Command] = {}
    for command in commands:
        if not isinstance(command, RunAction):
            newest[command.name if isinstance(command, SetParameter) else type(command)] = command
        elif newest or coalesced[-1:] != [command]:
            coalesced += [*newest.values(), command]
            newest = {}
    return [*coalesced, *newest.values()]


def _parse_vgmc_message(message: OscMessage) -> Iterator[Command]:
    arguments = message.arguments
    match message.address.split("/")[2:]:
        case ["video", "va"]:
            yield RemoteMood(Mood(*_parse_pair(message)).clip())
        case ["transport"]:
            yield _parse_transport(arguments)
        case ["set", "va"]:
            yield from (
                _convert_absolute_value(PARAMETERS[axis], value)
                for axis, value in zip(AXES, _parse_pair(message), strict=True)
            )
        case ["set", "norm", "va"]:
            yield from (
                _convert_normalized_value(PARAMETERS[axis], value)
                for axis, value in zip(AXES, _parse_pair(message), strict=True)
            )
        case ["set", *path]:
            is_normalized = path[:1] == ["norm"]
            parameter = get_parameter(".".join(path[1:] if is_normalized else path))
            if parameter.is_device_setting:
                raise UserError(f"{parameter.name} is one of the device and port settings, which OSC cannot change.")
            if not arguments:
                raise UserError(f"{message.address} needs a value.")
            value = arguments[0] if len(arguments) == 1 else _join_arguments(arguments)
            yield (
                _convert_normalized_value(parameter, value)
                if is_normalized
                else _convert_absolute_value(parameter, value)
            )
        case ["do", "preset"]:
            if not arguments or not isinstance(arguments[0], str):
                raise UserError("/vgmc/do/preset needs a preset's name.")
            yield RunAction("preset", _join_arguments(arguments))
        case ["do", "vary"] if arguments and isinstance(arguments[0], str) and arguments[0] not in ("0", "1", ""):
            if _is_button_press(arguments[1:]):
                yield RunAction("vary", parse_track(arguments[0]))
        case ["do", "vary", track_name]:
            track = parse_track(track_name)
            if _is_button_press(arguments):
                yield RunAction("vary", track)
        case ["do", *path]:
            if (action := "/".join(path)) not in ACTIONS:
                raise UserError(f"There is no action named {quote_value(action)}. {suggest_name(action, ACTIONS)}")
            if _is_button_press(arguments):
                yield RunAction(action)


def _is_button_press(arguments: Sequence[float | str]) -> bool:
    return not arguments or arguments[0] not in (0, "0")


def _parse_transport(arguments: Sequence[float | str]) -> TransportUpdate:
    numbers = [value for value in arguments[:5] if not isinstance(value, str)]
    if len(numbers) < max(3, len(arguments[:5])):
        raise UserError("/vgmc/transport needs numbers: playing, beats, BPM, numerator and denominator.")
    playing, beat, bpm, *signature = numbers
    if not (_MIN_BPM <= bpm <= _MAX_BPM and abs(beat) < _MAX_BEAT):
        raise UserError(f"/vgmc/transport needs a song position in beats, then {_MIN_BPM} to {_MAX_BPM} BPM.")
    metre = None
    with suppress(UserError):
        metre = Metre.parse("/".join(f"{number:g}" for number in signature))
    return TransportUpdate(playing >= 0.5, beat, bpm, metre)


def _join_arguments(arguments: Sequence[float | str]) -> str:
    """Join with spaces: Max and Pure Data send each word of `F# minor` as a separate argument."""
    return " ".join(value if isinstance(value, str) else f"{value:g}" for value in arguments)


def _parse_pair(message: OscMessage) -> tuple[float, float]:
    match message.arguments:
        case [int() | float() as valence, int() | float() as arousal, *_]:
            return valence, arousal
    raise UserError(f"{message.address} needs two numbers.")


def _convert_absolute_value(parameter: Parameter, value: float | str) -> SetParameter:
    """Convert `value`, in the parameter's units. A number outside the range is clipped."""
    value_type = parameter.value_type
    if isinstance(value_type, NumberType) and not isinstance(value, str):
        return SetParameter(parameter.name, value_type.clip(value))
    if isinstance(value_type, BooleanType) and not isinstance(value, str):
        return SetParameter(parameter.name, value >= 0.5)
    if isinstance(value_type, ChoiceType) and value in range(len(value_type.choices)):
        return SetParameter(parameter.name, value_type.choices[int(value)])
    parsed = parameter.parse(value)
    if isinstance(value_type, PathType) and parsed is not None:
        from vgmc.score.primer import list_primer_names  # deferred: it imports the MIDI file reader

        if parsed not in (names := list_primer_names()):
            raise UserError(f"OSC picks a {parameter.name} by its name, never by a path. {suggest_name(parsed, names)}")
    return SetParameter(parameter.name, parsed)


def _convert_normalized_value(
    parameter: Parameter, position: ControlValue, mapping: ControlMapping | None = None
) -> SetParameter:
    """Scale `position`, from 0 to 1, to the range of `mapping` or else of `parameter`."""
    value_type = parameter.value_type
    if position is None or isinstance(position, str):
        raise UserError(f"{parameter.name} needs a number from 0 to 1 here.")
    fraction = _normalize(position, mapping)
    if isinstance(value_type, NumberType):
        low, high = mapping.range if mapping and mapping.range else (value_type.minimum, value_type.maximum)
        return SetParameter(parameter.name, value_type.clip(low + fraction * (high - low)))
    if isinstance(value_type, BooleanType):
        return SetParameter(parameter.name, fraction >= 0.5)
    if isinstance(value_type, ChoiceType):
        return SetParameter(parameter.name, _select_choice(value_type.choices, fraction))
    raise UserError(f"{parameter.name} has no range to map a fader to. Give it a value.")


def _apply_mapping(
    mapping: ControlMapping,
    position: ControlValue,
    previous_position: ControlValue,
    settings: Settings,
    is_repeat: bool,
) -> Iterator[Command]:
    name, _, value = mapping.target.partition(" ")
    is_trigger = position is None or mapping.control.kind == "note"
    is_pressed = is_trigger or (not is_repeat and _is_press(position, previous_position, mapping))
    parameter = PARAMETERS.get(name)
    if name == "preset" and not value:
        if isinstance(position, str):
            if is_pressed:
                yield RunAction(name, position)
        elif position is None:
            raise UserError("Name the preset in the mapping, as in `preset film`.")
        else:
            names = list_preset_names()
            chosen = _select_choice(names, _normalize(position, mapping))
            if not isinstance(previous_position, float) or chosen != _select_choice(
                names, _normalize(previous_position, mapping)
            ):
                yield RunAction(name, chosen)
    elif parameter is None or value:
        if is_pressed:
            yield RunAction(name, value or None) if parameter is None else _convert_absolute_value(parameter, value)
    elif isinstance(position, str):
        yield _convert_absolute_value(parameter, position)
    elif is_trigger and isinstance(parameter.value_type, BooleanType):
        yield SetParameter(name, not settings.get(name))
    elif is_trigger and isinstance(parameter.value_type, ChoiceType):
        choices = (None, *parameter.value_type.choices, parameter.value_type.choices[0])
        yield SetParameter(name, choices[choices.index(settings.get(name)) + 1])
    else:
        yield _convert_normalized_value(parameter, position, mapping)


def _is_press(position: ControlValue, previous_position: ControlValue, mapping: ControlMapping) -> bool:
    """Detect a rising edge through 0.5, or a repeated 1 from a button that never sends 0."""
    if position is None or previous_position is None or isinstance(position, str) or isinstance(previous_position, str):
        return True
    current = _normalize(position, mapping)
    previous = _normalize(previous_position, mapping)
    return current >= 0.5 > previous or current == previous == 1


def _normalize(position: float, mapping: ControlMapping | None) -> float:
    clipped = min(1.0, max(0.0, position))
    return 1 - clipped if mapping and mapping.invert else clipped


def _select_choice(choices: Sequence[str], fraction: float) -> str:
    return choices[min(len(choices) - 1, int(fraction * len(choices)))]
