import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vgmc.control.commands import RemoteMood, RunAction, SetParameter, TransportUpdate
from vgmc.control.osc_receiver import OscMessage
from vgmc.control.router import Router
from vgmc.errors import UserError
from vgmc.mood.types import Mood
from vgmc.score.harmony import Key
from vgmc.score.notes import Metre
from vgmc.score.progression import Progression
from vgmc.settings.mappings import ACTIONS
from vgmc.settings.parameters import DEFAULTS, PARAMETERS
from vgmc.settings.presets import list_preset_names


class RouterHarness:
    """A router whose commands take effect, as they do in the engine."""

    def __init__(self, mappings="off", interval_seconds=0.25):
        self.seconds = 0.0
        self.interval_seconds = interval_seconds
        self.router = Router(clock=lambda: self.seconds)
        self.settings = DEFAULTS.with_values({"mappings": mappings})

    def send_osc(self, address, *arguments):
        return self._apply_commands(self.router.route_osc([OscMessage(address, arguments)], self.settings))

    def send_midi(self, *data):
        return self._apply_commands(self.router.route_midi(bytes(data), self.settings))

    def _apply_commands(self, commands):
        self.seconds += self.interval_seconds
        self.settings = self.settings.with_values(
            {command.name: command.value for command in commands if isinstance(command, SetParameter)}
        )
        return commands


@pytest.mark.parametrize(
    ("message", "commands"),
    [
        (("/vgmc/set/va", 1.5, 0.30000001192), [SetParameter("valence", 1), SetParameter("arousal", 0.3)]),
        (("/vgmc/set/norm/va", 0, 0.75), [SetParameter("valence", -1), SetParameter("arousal", 0.5)]),
        (("/vgmc/set/valence", "unset"), [SetParameter("valence", None)]),
        (("/vgmc/set/chords", "Am F | C G"), [SetParameter("chords", Progression.parse("Am F | C G"))]),
        (("/vgmc/set/chords", "Am", "F", "|", "C", "G"), [SetParameter("chords", Progression.parse("Am F | C G"))]),
        (("/vgmc/set/chords", "keyboard"), [SetParameter("chords", "keyboard")]),
        (("/vgmc/do/vary", 1.0), [RunAction("vary")]),
        (("/vgmc/do/vary", "Bass"), [RunAction("vary", "bass")]),
        (("/vgmc/do/vary/bass", 1.0), [RunAction("vary", "bass")]),
        (("/vgmc/do/vary/bass", 0.0), []),
        (("/vgmc/set/tempo", "auto"), [SetParameter("tempo", None)]),
        (("/vgmc/set/norm/tempo", 0.5), [SetParameter("tempo", 165)]),
        (("/vgmc/set/primer_bars", 3.7), [SetParameter("primer_bars", 4)]),
        (("/vgmc/set/tracks/bass/mute", 1.0), [SetParameter("tracks.bass.mute", True)]),
        (("/vgmc/set/norm/tracks/bass/gain", 0.25), [SetParameter("tracks.bass.gain", 0.5)]),
        (("/vgmc/set/style", 1), [SetParameter("style", "game")]),
        (("/vgmc/set/norm/style", 1.0), [SetParameter("style", "ambient")]),
        (("/vgmc/set/key", "F#", "minor"), [SetParameter("key", Key(6, True))]),
        (("/vgmc/set/primer", "waltz"), [SetParameter("primer", "waltz")]),
        (("/vgmc/do/preset", "film"), [RunAction("preset", "film")]),
        (("/vgmc/video/va", 0.5, -2), [RemoteMood(Mood(0.5, -1))]),
        (("/vgmc/va", 0.5, 0.5), []),
    ],
)
def test_vgmc_addresses(message, commands):
    assert RouterHarness().send_osc(*message) == commands


@pytest.mark.parametrize("action", sorted(ACTIONS.keys() - {"preset"}))
def test_action_fires_without_argument_or_on_press(action):
    sent = [RouterHarness().send_osc(f"/vgmc/do/{action}", *arguments) for arguments in ((), (1.0,), (0.0,))]
    assert sent == [[RunAction(action)], [RunAction(action)], []]


@pytest.mark.parametrize(
    ("message", "expected_error"),
    [
        (("/vgmc/set/source", "none"), "device and port settings"),
        (("/vgmc/set/osc_out", "9100"), "device and port settings"),
        (("/vgmc/set/mappings", "off"), "device and port settings"),
        (("/vgmc/set/primer", "tunes/mine.mid"), "never by a path"),
        (("/vgmc/set/tempo",), "needs a value"),
        (("/vgmc/set/tempi", 90), "Did you mean tempo"),
        (("/vgmc/do/quit",), "no action named"),
    ],
)
def test_rejected_message_stores_reason(message, expected_error):
    harness = RouterHarness()
    assert harness.send_osc(*message) == []
    assert expected_error in harness.router.osc_error
    assert harness.router.last_osc.startswith(message[0])


def test_flood_coalesces_in_order_around_actions():
    def build_sweep(last):
        return [OscMessage("/vgmc/set/valence", (last * step / 1000,)) for step in range(1001)]

    flood = [*build_sweep(1), *[OscMessage("/vgmc/do/teach")] * 50, *build_sweep(-1), OscMessage("/vgmc/do/release")]
    assert Router().route_osc(flood, DEFAULTS) == [
        SetParameter("valence", 1),
        RunAction("teach"),
        SetParameter("valence", -1),
        RunAction("release"),
    ]


def test_knob_maps_range_on_its_channel():
    harness = RouterHarness("cc 7 channel 2 -> tempo 60..90 inverted, cc 7 -> arousal")
    assert harness.send_midi(0xB1, 7, 127) == [SetParameter("tempo", 60), SetParameter("arousal", 1)]
    assert harness.send_midi(0xB0, 7, 0) == [SetParameter("arousal", -1)]


def test_pad_toggles_switch_and_cycles_choices():
    harness = RouterHarness("note 36 -> tracks.drums.mute, note 37 -> follow")
    assert [harness.send_midi(0x99, 36, 9)[0].value for _ in range(3)] == [True, False, True]
    assert [harness.send_midi(0x99, 37, 9)[0].value for _ in range(2)] == ["continuous", "changes"]
    assert (
        harness.send_midi(0x99, 36, 0)
        == harness.send_midi(0x89, 36, 64)
        == harness.send_midi(0xF8)
        == harness.send_midi()
        == []
    )


def test_fader_fires_once_and_button_each_press():
    harness = RouterHarness("cc 1 -> record")
    assert sum(len(harness.send_midi(0xB0, 1, value)) for value in range(128)) == 1
    harness.seconds += 5
    assert [len(harness.send_midi(0xB0, 1, value)) for value in (0, 127, 0, 127, 127)] == [0, 1, 0, 1, 1]


@pytest.fixture(params=["action", "osc mapping", "inverted mapping", "midi mapping"])
def count_presses(request):
    """Returns a function that sends a button's values, 0 or 1, at one interval, and counts the actions fired."""
    harness = RouterHarness("/push -> record, /lift -> record inverted, cc 1 -> record")
    send = {
        "action": lambda value: harness.send_osc("/vgmc/do/record", float(value)),
        "osc mapping": lambda value: harness.send_osc("/push", float(value)),
        "inverted mapping": lambda value: harness.send_osc("/lift", 1.0 - value),
        "midi mapping": lambda value: harness.send_midi(0xB0, 1, 127 * value),
    }[request.param]

    def count(values, interval_seconds):
        harness.interval_seconds = interval_seconds
        return sum(len(send(value)) for value in values)

    return count


@pytest.mark.parametrize("frame_rate", [2, 10, 30, 60])
def test_button_streamed_fires_once_per_press(count_presses, frame_rate):
    assert count_presses(([0] * 3 + [1] * 300) * 2, 1 / frame_rate) == 2


def test_button_held_through_dropped_frames_fires_once(count_presses):
    assert count_presses([1] * 30, 1 / 60) + count_presses([1] * 3, 0.7) == 1


@pytest.mark.parametrize("interval_seconds", [0.125, 0.5, 10])
def test_button_without_releases_fires_every_time(count_presses, interval_seconds):
    assert count_presses([1] * 8, interval_seconds) == 8


def test_button_with_releases_fires_at_any_rate(count_presses):
    assert count_presses([1, 0] * 8, 0.001) == 8


def test_button_after_stream_ends_fires_every_time(count_presses):
    count_presses([0] * 30, 1 / 60)
    count_presses([0], 5)
    assert count_presses([1] * 3, 0.3) == 3


@pytest.mark.parametrize("address", ["/vgmc/do/preset", "/list"])
def test_preset_name_streamed_switches_once(address):
    harness = RouterHarness("/list -> preset", interval_seconds=1 / 60)
    commands = [command for name in ["film"] * 9 + ["thesis"] * 9 for command in harness.send_osc(address, name)]
    assert commands == [RunAction("preset", "film"), RunAction("preset", "thesis")]


def test_button_held_after_learning_does_not_fire():
    harness = RouterHarness(interval_seconds=1 / 60)
    harness.router.learn("panic")
    assert not any(RunAction("panic") in harness.send_osc("/push", 1.0) for _ in range(30))


def test_press_sets_value_or_preset():
    harness = RouterHarness("program 3 -> preset film, /calm -> arousal -0.8, /list -> preset")
    assert harness.send_midi(0xC0, 3) == [RunAction("preset", "film")]
    assert (harness.send_osc("/calm", 1.0), harness.send_osc("/calm", 0.0)) == ([SetParameter("arousal", -0.8)], [])
    assert harness.send_osc("/list", "thesis") == [RunAction("preset", "thesis")]


def test_knob_selects_each_preset_once():
    harness = RouterHarness("cc 1 -> preset")
    harness.send_midi(0xB0, 1, 127)
    assert [
        action.argument for value in range(1, 128) for action in harness.send_midi(0xB0, 1, value)
    ] == list_preset_names()


def test_xy_pad_and_touch_mappings():
    harness = RouterHarness("/xy -> va, /xy/z -> release inverted, /tilt 2 -> arousal")
    assert harness.send_osc("/xy", 1.0, 0.25) == [SetParameter("valence", 1), SetParameter("arousal", -0.5)]
    assert (harness.send_osc("/xy/z", 1.0), harness.send_osc("/xy/z", 0.0)) == ([], [RunAction("release")])
    assert harness.send_osc("/tilt", 0.0, 1.0, 0.0) == [SetParameter("arousal", 1)]


def test_learn_replaces_existing_mapping():
    harness = RouterHarness("cc 21 -> panic, cc 22 -> stop")
    harness.router.learn("valence")
    harness.send_midi(0xF8)
    harness.send_osc("/vgmc/set/arousal", 0.5)
    harness.send_midi(0xB2, 21, 10)
    assert harness.router.learning is None
    assert harness.settings.format_value("mappings") == "cc 22 -> stop, cc 21 channel 3 -> valence"
    assert harness.send_midi(0xB2, 21, 127) == [SetParameter("valence", 1)]


def test_learn_skips_bank_select():
    harness = RouterHarness()
    harness.router.learn("preset film")
    for data in (0xB0, 0, 0), (0xB0, 32, 0), (0xC0, 5):
        harness.send_midi(*data)
    assert harness.settings.format_value("mappings") == "program 5 channel 1 -> preset film"


def test_learn_does_not_fire_button():
    harness = RouterHarness()
    harness.router.learn("panic")
    assert RunAction("panic") not in harness.send_osc("/push1", 1.0) + harness.send_osc("/push1", 0.0)
    assert harness.send_osc("/push1", 1.0) == [RunAction("panic")]


def test_learn_rejects_device_setting():
    with pytest.raises(UserError, match="device and port settings"):
        Router().learn("osc_in")


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.sampled_from(["set", "set/norm", "do"]),
    st.sampled_from([*PARAMETERS, *ACTIONS, "va", "", "norm"]),
    st.lists(st.floats(allow_nan=False, allow_infinity=False) | st.integers() | st.text(max_size=8), max_size=3),
)
def test_random_message_sets_no_device_setting(verb, name, arguments):
    message = OscMessage(f"/vgmc/{verb}/{name.replace('.', '/')}", tuple(arguments))
    for command in Router().route_osc([message], DEFAULTS):
        if isinstance(command, SetParameter):
            assert not PARAMETERS[command.name].is_device_setting
            assert PARAMETERS[command.name].parse(command.value) == command.value


@pytest.mark.parametrize(
    ("arguments", "transport"),
    [
        ((1, 8.25, 96.0, 6, 8), TransportUpdate(True, 8.25, 96, Metre(6, 8))),
        ((0.0, -4, 120, 4.0, 4.0), TransportUpdate(False, -4, 120, Metre())),
        ((1, 0, 120), TransportUpdate(True, 0, 120, None)),
        ((1, 0, 120, 13, 4), TransportUpdate(True, 0, 120, None)),
        ((1, 0, 120, 0, 0), TransportUpdate(True, 0, 120, None)),
    ],
)
def test_transport_parses_without_replacing_last_message(arguments, transport):
    harness = RouterHarness()
    harness.send_osc("/vgmc/do/panic")
    assert harness.send_osc("/vgmc/transport", *arguments) == [transport]
    assert harness.router.last_osc == "/vgmc/do/panic"


@pytest.mark.parametrize("arguments", [(), (1, 0), (1, 0, 0, 4, 4), (1, 1e30, 120, 4, 4), ("go", 0, 120, 4, 4)])
def test_transport_invalid_arguments_store_reason(arguments):
    harness = RouterHarness()
    assert harness.send_osc("/vgmc/transport", *arguments) == []
    assert "/vgmc/transport needs" in harness.router.osc_error
