"""Every parameter, declared once. To add one, add a field to `Settings` or `TrackSettings`.

Presets, `--set`, OSC addresses, learn, the screen's controls and docs/parameters.md all derive from these fields.
"""
# ruff: noqa: RUF009  (`declare` returns a dataclass field)

import reprlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from itertools import product
from typing import Any, Literal, get_args

from vgmc.errors import UserError
from vgmc.mood.types import Calibration, LabelledExample
from vgmc.score.harmony import Key
from vgmc.score.notes import CHANNELS, DEFAULT_TRACKS, Metre, Style, Track
from vgmc.score.progression import Progression
from vgmc.settings.mappings import ACTIONS, ControlMapping, MappingType
from vgmc.settings.value_types import (
    DEFAULT_OSC_OUT,
    Address,
    AxisRangesType,
    BooleanType,
    ChoiceType,
    ListType,
    NameType,
    NoteMapType,
    NumberType,
    OpeningHours,
    PathType,
    ProgressionType,
    RegionType,
    TextType,
    ValueType,
    suggest_name,
)

Quantize = Literal["beat", "now", "bar", "phrase"]


class Scope(StrEnum):
    """What happens to a parameter when a preset that does not name it is loaded, and who may set it."""

    MUSIC = "music"  # reset to its default
    SESSION = "session"  # kept; never saved in a preset
    ROUTING = "routing"  # kept
    DEVICE = "device"  # kept; OSC and controllers cannot set it


@dataclass(frozen=True, kw_only=True)
class Parameter:
    name: str
    default: Any
    value_type: ValueType
    help: str
    scope: Scope
    keywords: Mapping[str, Any]  # such as `auto`, each with the value that it stands for

    @property
    def is_device_setting(self) -> bool:
        return self.scope is Scope.DEVICE

    def parse(self, value: object) -> Any:
        word = value.strip().lower() if isinstance(value, str) else ""
        if word in ("false", "no") and "off" in self.keywords:  # YAML libraries convert a bare `off` to false
            word = "off"
        if word in self.keywords:
            return self.keywords[word]
        if None in self.keywords.values() and (value is None or value in ("", "~", "null", "none")):
            return None
        try:
            return self.value_type.parse(value)
        except UserError as error:
            alternatives = f" It can also be {' or '.join(self.keywords)}." if self.keywords else ""
            raise UserError(f"Cannot set {self.name}: {error}{alternatives}") from None

    def serialize(self, value: Any) -> Any:
        """Return `value` as plain data for YAML."""
        return self._find_keyword(value) or self.value_type.serialize(value)

    def format(self, value: Any) -> str:
        """Return `value` as text that `parse` accepts."""
        return self._find_keyword(value) or self.value_type.format(value)

    def describe(self) -> str:
        return ", ".join([*self.keywords, self.value_type.describe()])

    def _find_keyword(self, value: Any) -> str | None:
        return next((word for word, keyword_value in self.keywords.items() if keyword_value == value), None)


def declare(default: Any, value_type: ValueType, help: str, scope: Scope = Scope.MUSIC, **keywords: Any) -> Any:
    """Return a parameter's field. `keywords` maps words such as `auto` to the values that they stand for."""
    metadata = {"value_type": value_type, "help": help, "scope": scope, "keywords": keywords}
    may_contain_password = isinstance(value_type, PathType)
    return field(default=default, repr=not may_contain_password, metadata=metadata)


SESSION = Scope.SESSION
ROUTING = Scope.ROUTING
DEVICE = Scope.DEVICE
TEMPO_RANGE = NumberType(30, 300, "BPM")
_MIDI_VALUE = NumberType(0, 127, is_integer=True)
_PORT = TextType("part of a port's name")
_ADDRESS = TextType("[HOST:]PORT", Address.parse)


@dataclass(frozen=True)
class TrackSettings:
    mute: bool = declare(False, BooleanType(), "Mutes the track")
    solo: bool = declare(False, BooleanType(), "Mutes the tracks that are not soloed")
    hold: bool = declare(False, BooleanType(), "Repeats the track's last phrase, and composes the others around it")
    gain: float = declare(1.0, NumberType(0, 2), "Scales the track's velocities")
    low: int = declare(0, _MIDI_VALUE, "The instrument's lowest note: lower ones fold up by octaves", ROUTING)
    high: int = declare(127, _MIDI_VALUE, "The instrument's highest note: higher ones fold down by octaves", ROUTING)
    transpose: int = declare(0, NumberType(-48, 48, is_integer=True), "Semitones to shift the track by", ROUTING)
    delay_ms: float = declare(
        0.0, NumberType(-200, 200, "ms"), "Track delay; negative compensates for a slow attack", ROUTING
    )
    channel: int = declare(1, NumberType(1, 16, is_integer=True), "The track's MIDI channel", ROUTING)
    program: int | None = declare(None, _MIDI_VALUE, "A program change to send, counted from 0", ROUTING, off=None)
    volume: int | None = declare(None, _MIDI_VALUE, "A volume (CC 7) to send", ROUTING, off=None)
    port: str | None = declare(None, _PORT, "An existing MIDI output port for the track", DEVICE, auto=None)


@dataclass(frozen=True)
class Settings:
    """Parsed values. `auto` and `unset` are None, unless a field's type includes them."""

    valence: float | None = declare(
        None, NumberType(-1, 1), "Overrides valence, from sad to happy, until release", SESSION, unset=None
    )
    arousal: float | None = declare(
        None, NumberType(-1, 1), "Overrides arousal, from calm to excited, until release", SESSION, unset=None
    )
    override_mix: float = declare(1.0, NumberType(0, 1), "Mix between the video (0) and the override (1)")
    override_timeout: float = declare(
        0.0, NumberType(0, 600, "s"), "Releases an override after this long without input; 0 for never"
    )
    override_release: float = declare(1.5, NumberType(0, 30, "s"), "Glide time from the override back to the video")

    vision: str = declare(
        "auto", NameType("auto, or a model's name"), "The vision model; auto is the most accurate one installed"
    )
    calibration: Calibration = declare(
        "auto", AxisRangesType(), "The input ranges that are rescaled to -1..1", auto="auto", off="off"
    )
    smoothing: float = declare(1.0, NumberType(0, 30, "s"), "Smoothing time of the video's mood; higher is slower")
    follow: str = declare(
        "changes", ChoiceType("changes", "continuous"), "Compose for a new mood at detected changes, or every second"
    )
    percentile: float = declare(
        80.0,
        NumberType(0, 100),
        "Change detection threshold, as a percentile of mood steps; higher gives fewer changes",
    )
    min_duration: float = declare(3.0, NumberType(0, 300, "s"), "Minimum time between changes")
    min_change: float = declare(0.15, NumberType(0, 2), "Noise threshold: the minimum mood distance for a change")
    max_drift: float | None = declare(
        0.35, NumberType(0, 2), "Drift threshold: this mood distance is a change at any speed", off=None
    )

    quantize: Quantize = declare(
        "beat", ChoiceType(*get_args(Quantize)), "The grid position at which a live change takes effect"
    )
    transition: Literal["flow", "restart"] = declare(
        "flow", ChoiceType("flow", "restart"), "At a change, continue the music or restart from the primer"
    )
    composer: str = declare(
        "transformer", NameType("transformer, metacompose, or a model's name"), "The music model or algorithm"
    )
    style: Style = declare("band", ChoiceType(*get_args(Style)), "The musical style")
    melody_track: str = declare(
        "auto",
        ChoiceType("auto", "piano", "strings", "bass", "guitar", "separate"),
        "The track that plays the melody; separate adds a sixth track, melody",
        ROUTING,
    )
    primer: str | None = declare(
        None, PathType("a primer's name, or a MIDI file"), "The music to continue from", unset=None
    )
    primer_start: int | None = declare(
        None, NumberType(1, 9999, is_integer=True), "The primer's first bar; auto skips a count-in", auto=None
    )
    primer_bars: int = declare(8, NumberType(1, 16, is_integer=True), "How many of the primer's bars are used")
    theme: str | None = declare(
        None, PathType("a primer's name, or a MIDI file"), "A melody to quote, about once a minute", unset=None
    )
    chords: Progression | Literal["keyboard"] | None = declare(
        None,
        ProgressionType("a progression, like Am F C G or i VI III VII", Progression.parse),
        "The chord progression; keyboard follows the chord held on a MIDI input",
        auto=None,
        keyboard="keyboard",
    )
    key: Key | None = declare(
        None,
        TextType("a key, like F# minor or D dorian", Key.parse),
        "The key; with a tonic alone, the mood chooses the mode",
        auto=None,
    )
    metre: Metre | None = declare(
        None, TextType("a metre, like 6/8", Metre.parse), "The time signature; auto follows the primer", auto=None
    )
    tempo: float | None = declare(None, TEMPO_RANGE, "The tempo; auto follows the primer and the arousal", auto=None)
    temperature: float = declare(1.0, NumberType(0.5, 1.5), "Sampling randomness; lower is more predictable")
    guidance: float = declare(
        1.0, NumberType(0, 3), "Strength of the mood conditioning, relative to the preceding music"
    )
    humanize: float = declare(0.3, NumberType(0, 1), "Random variation of timing and velocity")
    seed: int | None = declare(
        None,
        NumberType(0, 2**32 - 1, is_integer=True),
        "Random seed; the same one renders the same music",
        SESSION,
        auto=None,
    )
    dynamics_cc: int | None = declare(
        1,
        NumberType(0, 119, is_integer=True),
        "The CC that sends arousal to the strings as dynamics",
        ROUTING,
        off=None,
    )
    expression_cc: int | None = declare(
        11, NumberType(0, 119, is_integer=True), "The expression CC, which follows arousal", ROUTING, off=None
    )
    brightness_cc: int | None = declare(
        74, NumberType(0, 119, is_integer=True), "The brightness CC, which follows the mood", ROUTING, off=None
    )
    swells: bool = declare(True, BooleanType(), "Dynamics and expression swell through long notes and phrases", ROUTING)
    sustain_pedal: bool = declare(True, BooleanType(), "The piano's pedal (CC 64) sustains each chord", ROUTING)
    velocity_shaping: bool = declare(True, BooleanType(), "Velocities follow the metre and the phrase", ROUTING)
    chord_markers: bool = declare(True, BooleanType(), "MIDI files have a marker at each chord change", ROUTING)
    section_markers: bool = declare(True, BooleanType(), "MIDI files have a marker at each section", ROUTING)
    drum_map: tuple[tuple[int, int | None], ...] = declare(
        (), NoteMapType(), "Remaps General MIDI drum notes", ROUTING, off=()
    )
    send_programs: bool = declare(
        False, BooleanType(), "Send General MIDI programs, for a synth with no patches set", ROUTING
    )
    sync: str = declare(
        "internal", ChoiceType("internal", "midi", "osc", "link"), "The clock source for tempo and transport", ROUTING
    )
    latency_ms: float = declare(
        0.0, NumberType(-250, 250, "ms"), "Latency compensation: plays this far ahead of the clock source", ROUTING
    )

    tracks: Mapping[Track, TrackSettings] = field(
        default_factory=lambda: {track: TrackSettings(channel=CHANNELS[track]) for track in Track}
    )

    source: str = declare(
        "demo", PathType("a file, a URL, camera, screen, demo, osc or none"), "The video source", DEVICE
    )
    ca_file: str | None = declare(
        None,
        PathType("a PEM file"),
        "CA certificates for verifying a stream; off skips verification",
        DEVICE,
        auto=None,
        off="off",
    )
    audio: str = declare(
        "auto",
        TextType("part of an input device's name"),
        "The sound that moves arousal; auto is the source's own track, and never opens a microphone",
        DEVICE,
        auto="auto",
        on="auto",  # as part of a name, it would match "Microphone"
        off="off",
    )
    repeat: bool = declare(False, BooleanType(), "Loops a file when it ends", DEVICE)
    region: tuple[float, float, float, float] | None = declare(
        None, RegionType(), "Crops the frame before analysis, to exclude overlays", DEVICE, whole=None
    )
    hours: tuple[OpeningHours, ...] = declare(
        (),
        ListType(TextType("a range, like Tue-Sun 10:00-18:00", OpeningHours.parse)),
        "Opening hours; the music stops outside them",
        DEVICE,
    )
    idle: float | None = declare(
        None, NumberType(1, 86400, "s"), "Stops the music after this long without motion", DEVICE, off=None
    )
    name: str = declare("vgmc", NameType("a name"), "Prefix of the MIDI ports' names", DEVICE)
    midi_api: str | None = declare(
        None, ChoiceType("alsa", "jack", "coremidi", "winmm"), "The MIDI system", DEVICE, auto=None
    )
    midi_in: tuple[str, ...] = declare((), ListType(_PORT), "MIDI input ports, for controllers and clock", DEVICE)
    midi_out: str | None = declare(
        None, _PORT, "An existing output port for tracks without their own", DEVICE, auto=None
    )
    one_port: bool = declare(False, BooleanType(), "Opens one port with five channels instead of five ports", DEVICE)
    send_clock: bool = declare(False, BooleanType(), "Send MIDI clock while sync is internal", DEVICE)
    clock_port: str | None = declare(None, _PORT, "An existing port to send the clock to", DEVICE, auto=None)
    osc_in: Address | Literal["auto", "off"] = declare(
        "auto", _ADDRESS, "Where OSC is received; auto is 127.0.0.1:9001, if it is free", DEVICE, auto="auto", off="off"
    )
    osc_out: tuple[Address, ...] = declare((DEFAULT_OSC_OUT,), ListType(_ADDRESS), "Where OSC is sent", DEVICE)
    osc_notes: bool = declare(False, BooleanType(), "Send /vgmc/note for every note", ROUTING)
    mappings: tuple[ControlMapping, ...] = declare(
        (), ListType(MappingType()), "Controller mappings for knobs, pads and OSC addresses", DEVICE
    )
    monitor: bool | None = declare(
        None, BooleanType(), "Play through the speakers; auto does so for the demo", DEVICE, auto=None
    )
    monitor_device: str | None = declare(
        None, TextType("part of a device's name"), "The monitor's audio output device", DEVICE, auto=None
    )
    monitor_volume: float = declare(0.8, NumberType(0, 1), "The monitor's volume", DEVICE)
    soundfont: str | None = declare(
        None,
        PathType("an .sf2 file"),
        "The SoundFont for the monitor and --audio; auto prefers the system's FluidR3",
        DEVICE,
        auto=None,
        builtin="builtin",
    )
    ducking: float = declare(
        12.0, NumberType(0, 40, "dB"), "How far --video lowers the score while the film has sound", DEVICE, off=0.0
    )

    examples: tuple[LabelledExample, ...] = ()  # stored in presets, but not a parameter

    @property
    def active_tracks(self) -> tuple[Track, ...]:
        """The tracks that exist. `tracks` always has an entry for the melody track as well."""
        return tuple(Track) if self.melody_track == "separate" else DEFAULT_TRACKS

    def get(self, name: str) -> Any:
        """Return the value of the parameter with the dotted `name`."""
        *path, field_name = get_parameter(name).name.split(".")
        return getattr(self.tracks[Track(path[1])] if path else self, field_name)

    def format_value(self, name: str) -> str:
        return get_parameter(name).format(self.get(name))

    def with_values(self, values: Mapping[str, object]) -> Settings:
        """Return a copy with `values` (text or parsed, by dotted name) set. Raises UserError if one is invalid."""
        changes: dict[str, Any] = {"tracks": dict(self.tracks)}
        for name, value in values.items():
            parameter = get_parameter(name)
            *path, field_name = parameter.name.split(".")
            if path:
                track = Track(path[1])
                changes["tracks"][track] = replace(changes["tracks"][track], **{field_name: parameter.parse(value)})
            else:
                changes[field_name] = parameter.parse(value)
        for mapping in changes.get("mappings", ()):
            validate_mapping(mapping)
        for track, track_settings in changes["tracks"].items():
            if track_settings.high - track_settings.low < 11:
                raise UserError(
                    f"tracks.{track}.low and .high must span an octave: "
                    f"not {track_settings.low} to {track_settings.high}."
                )
        return replace(self, **changes)

    def get_differences(self, other: Settings) -> dict[str, Any]:
        """Return this object's values that differ from those of `other`, by dotted name."""
        return {name: value for name in PARAMETERS if (value := self.get(name)) != other.get(name)}


DEFAULTS = Settings()


def _collect_parameters() -> Iterator[Parameter]:
    for setting in fields(Settings):
        if setting.metadata:
            yield Parameter(name=setting.name, default=setting.default, **setting.metadata)
        elif setting.name == "tracks":
            for track, track_field in product(Track, fields(TrackSettings)):
                default = getattr(DEFAULTS.tracks[track], track_field.name)
                yield Parameter(name=f"tracks.{track}.{track_field.name}", default=default, **track_field.metadata)


PARAMETERS = {parameter.name: parameter for parameter in _collect_parameters()}
_ALIASES = {"meter": "metre", "humanise": "humanize", "quantise": "quantize", "bpm": "tempo"}


def get_parameter(name: str) -> Parameter:
    """Look up the dotted `name`, ignoring case and accepting dashes or spaces for underscores."""
    if name in PARAMETERS:
        return PARAMETERS[name]
    normalized = name.strip().lower().replace("-", "_").replace(" ", "_")
    if (normalized := _ALIASES.get(normalized, normalized)) not in PARAMETERS:
        hint = suggest_name(normalized, PARAMETERS, "`vgmc presets --parameters` lists them.")
        raise UserError(f"There is no parameter named {reprlib.repr(name)}. {hint}")
    return PARAMETERS[normalized]


def parse_track(name: str) -> Track:
    """Return the track called `name`, ignoring case. Raises UserError for an unknown one."""
    if (normalized := name.strip().lower()) not in Track:
        raise UserError(f"There is no track named {reprlib.repr(name)}. {suggest_name(normalized, Track)}")
    return Track(normalized)


def validate_mapping(mapping: ControlMapping) -> None:
    name, _, value = mapping.target.partition(" ")
    try:
        if name not in (*PARAMETERS, *ACTIONS, "va"):
            raise UserError(
                f"it is not a parameter or an action. {suggest_name(name, [*PARAMETERS, *ACTIONS], 'Check it.')}"
            )
        if name == "va" and not mapping.control.is_osc:
            raise UserError("only an OSC pad sends two values. Map valence and arousal to a control each.")
        if name not in PARAMETERS:
            if value and name == "vary":
                parse_track(value)
            elif value and name != "preset":
                raise UserError(f"{name} takes no value.")
            return
        parameter = PARAMETERS[name]
        if parameter.is_device_setting:
            raise UserError("controllers cannot change device and port settings.")
        for target_value in (value,) if value else mapping.range or ():
            parameter.parse(target_value)
    except UserError as error:
        raise UserError(f"Cannot map {mapping.control} to {reprlib.repr(mapping.target)}: {error}") from None
