"""The application on a real engine, driven by Textual's pilot."""

import socket
import sys
import time
from pathlib import Path

import pytest
from pythonosc.osc_message_builder import build_msg

from vgmc.engine.engine import Engine
from vgmc.settings.mappings import ACTIONS
from vgmc.settings.parameters import DEFAULTS
from vgmc.settings.presets import list_preset_names, load_named_preset
from vgmc.ui import key_bindings
from vgmc.ui.app import VgmcApp
from vgmc.ui.dialogs import ConfirmDialog, PickerDialog


@pytest.fixture
def engine():
    with Engine(
        DEFAULTS.with_values({"source": "none", "osc_in": "off", "osc_out": "off", "monitor": "off"})
    ) as engine:
        yield engine


async def wait_until(pilot, condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        await pilot.pause(0.02)


async def wait_for_layout(pilot):
    """Wait for the player's port warnings, which move the widgets and would misdirect a click."""
    await wait_until(pilot, lambda: pilot.app.engine.state.position.running)
    pilot.app.refresh_state()
    await pilot.pause()


async def submit_picker(pilot, key, text):
    """Open a picker and type into it."""
    await pilot.press(key)
    await wait_until(pilot, lambda: isinstance(pilot.app.screen, PickerDialog) and pilot.app.focused)
    pilot.app.focused.value = text
    await pilot.pause()
    await pilot.press("enter")


def test_key_bindings_cover_actions_without_duplicates():
    bound_actions = {
        action for action in ACTIONS if f"run('{action}')" in (key.action for key in key_bindings.COMMANDS)
    }
    assert ACTIONS.keys() - bound_actions == {"play", "stop", "preset", "report"}  # space and p do the first three
    assert len({binding.key for binding in key_bindings.BINDINGS}) == len(key_bindings.BINDINGS)


async def test_keys_and_mouse_set_override_and_tracks(engine):
    async with VgmcApp(engine).run_test() as pilot:
        main_screen = pilot.app.main_screen
        await wait_for_layout(pilot)
        await pilot.press("up", "up", "shift+up", "shift+up", "down", "2", "9")
        assert engine.state.mood.manual == (None, 0.9)
        await pilot.mouse_down(main_screen.plane, (1, 1))
        await wait_until(pilot, lambda: engine.state.mood.manual == (-1, 1))
        await pilot.hover(offset=(79, 23))
        await pilot.mouse_up(offset=(79, 23))
        await wait_until(pilot, lambda: engine.state.mood.manual == (1, -1))
        await pilot.press("a")
        await pilot.click(main_screen.tracks, (12, 2))
        await pilot.click(main_screen.tracks, (25, 6))
        await wait_until(pilot, lambda: engine.state.settings.get("tracks.guitar.gain") == 0.5)
        assert engine.state.settings.get_differences(DEFAULTS).keys() - {"source", "osc_in", "osc_out", "monitor"} == {
            "tracks.piano.mute",
            "tracks.bass.solo",
            "tracks.drums.mute",
            "tracks.guitar.gain",
        }


async def test_keys_and_mouse_hold_vary_and_set_tempo(engine, read_screen):
    async with VgmcApp(engine).run_test() as pilot:
        await wait_for_layout(pilot)
        await pilot.press("h")
        assert "Hold which track?" in read_screen(pilot.app)
        await pilot.press("4", "h", "escape", "1")
        await wait_for_layout(pilot)
        await pilot.click(pilot.app.main_screen.tracks, (18, 3))
        await submit_picker(pilot, "c", "Am F | C G")
        engine.update({"tempo": 100, "quantize": "phrase"})
        await pilot.press("+", "=", "-")
        differences = engine.state.settings.get_differences(DEFAULTS)
        assert {name for name in differences if "." in name} == {
            "tracks.bass.hold",
            "tracks.piano.hold",
            "tracks.drums.mute",
        }
        assert (differences["tempo"], str(differences["chords"])) == (102, "Am F | C G")
        await pilot.press("backspace", "j", "2")
        assert engine.state.settings.tempo is None
        await wait_until(pilot, lambda: "variation" in read_screen(pilot.app))


async def test_picker_completes_name_and_shows_error(engine, read_screen):
    async with VgmcApp(engine).run_test() as pilot:
        await submit_picker(pilot, "p", "inst")
        assert (engine.state.preset, engine.state.settings.style) == ("installation", "ambient")
        await submit_picker(pilot, "n", "waltz")
        assert engine.state.settings.primer == "waltz"
        await submit_picker(pilot, "v", "[b]gone[/].mp4")
        await wait_until(pilot, lambda: f"{Path('[b]gone[/].mp4')} does not exist" in read_screen(pilot.app))
        await pilot.press("escape", "u")
        assert any("nothing to undo" in notice.message for notice in pilot.app._notifications)


async def test_editor_steps_types_and_resets(engine):
    async with VgmcApp(engine).run_test() as pilot:
        await pilot.press("s", *"perc", "right", "right", "left")
        assert engine.state.settings.percentile == 81
        await submit_picker(pilot, "enter", "8")
        assert engine.state.settings.percentile == 8
        await pilot.press("delete")
        assert engine.state.settings.percentile == 80


async def test_learned_mapping_saves_after_confirmation(engine):
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    engine.set("osc_in", port)
    with socket.socket(type=socket.SOCK_DGRAM) as tablet:
        async with VgmcApp(engine).run_test() as pilot:
            await submit_picker(pilot, "b", "arousal")
            tablet.sendto(build_msg("/fader", 0.5).dgram, engine.state.osc_in)
            await wait_until(pilot, lambda: engine.state.settings.mappings)
            tablet.sendto(build_msg("/fader", 1.0).dgram, engine.state.osc_in)
            await wait_until(pilot, lambda: engine.state.mood.manual == (None, 1))
            for reply, saved in ("n", "off"), ("y", "/fader -> arousal"):
                await submit_picker(pilot, "w", "film")
                await wait_until(pilot, lambda: isinstance(pilot.app.screen, ConfirmDialog))
                await pilot.press(reply)
                await pilot.pause()
                assert load_named_preset("film").apply().format_value("mappings") == saved


async def test_quit_confirms_only_while_playing(engine):
    async with VgmcApp(engine).run_test() as pilot:
        await pilot.press("q")
        assert isinstance(pilot.app.screen, ConfirmDialog)
        await pilot.press("n", "space")
        assert (pilot.app.return_code, engine.state.playing) == (None, False)
        await pilot.press("q")
        assert pilot.app.return_code == 0


async def test_unsaved_examples_survive_preset_switch_and_quit(engine, read_screen):
    def count_autosaved_examples():
        return [len(load_named_preset(name).examples) for name in list_preset_names() if name.startswith("taught-")]

    async def teach_example(valence):
        count = len(engine.state.settings.examples)
        engine.set("valence", valence)
        await pilot.press("t")
        await wait_until(pilot, lambda: len(engine.state.settings.examples) > count)

    engine.update({"source": "demo", "vision": "builtin"})
    async with VgmcApp(engine).run_test() as pilot:
        await wait_until(pilot, lambda: engine.state.mood.video)
        engine.do("stop")
        await teach_example(0.1)
        engine.save_preset("mine")
        await teach_example(0.2)
        engine.do("unteach")
        engine.load_preset("mine")
        assert count_autosaved_examples() == []
        await teach_example(0.3)
        await teach_example(0.4)
        engine.load_preset("mine")
        assert count_autosaved_examples() == [3]
        await teach_example(0.5)
        await pilot.press("q")
        await wait_until(pilot, lambda: "Unsaved taught examples: 1" in read_screen(pilot.app))
        await pilot.press("y")
    engine.close()
    assert count_autosaved_examples() == [3, 2]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows file names cannot contain control characters")
async def test_screen_escape_sequences_show_as_text(engine, read_screen, home, tmp_path):
    (home / "presets").mkdir()
    (home / "presets/a.yaml").write_text(r'description: "a\e]2;DESC\e\\ [red]b[/] [/x]"')
    (tmp_path / "\x1b]2;NAME\x9c.yaml").write_text("style: game")
    engine.load_preset(str(tmp_path / "\x1b]2;NAME\x9c.yaml"))
    async with VgmcApp(engine).run_test(size=(120, 30)) as pilot:
        await pilot.press("p")
        await wait_until(pilot, lambda: "a]2;DESC\\ [red]b[/] [/x]" in read_screen(pilot.app))
        assert "preset ]2;NAME " in read_screen(pilot.app)
        assert not {"\x1b", "\x9c"} & set(read_screen(pilot.app))
