"""The main screen for a fixed state. To update the snapshots, run with VGMC_NEW_SNAPSHOTS=1 and review the diff."""

import math
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from vgmc.engine.state import EngineState, SourceState
from vgmc.mood.change_detection import ChangeDecision
from vgmc.mood.pipeline import MoodState
from vgmc.mood.types import Mood
from vgmc.perform.events import Position
from vgmc.perform.routing import PortStatus
from vgmc.perform.sync.transport import SyncStatus
from vgmc.perform.timeline import ScheduledPassage
from vgmc.pipeline.scheduler import ScheduledChange
from vgmc.score.harmony import Chord, Key
from vgmc.score.notes import DEFAULT_TRACKS, Bar, Metre, Note, Track
from vgmc.score.primer import resolve_primer_path
from vgmc.settings.parameters import DEFAULTS, PARAMETERS
from vgmc.settings.value_types import DEFAULT_OSC_IN
from vgmc.ui.app import VgmcApp
from vgmc.ui.parameter_groups import build_parameter_groups


def build_passage(beat):
    chords = (Chord(2, "m"), Chord(10)) if beat < 36 else (Chord(5), Chord(0))
    bar = Bar(beat // 4, beat - beat % 4, Metre(), Key(2, True), chords, 48)
    notes = [Note(track, 40 + 5 * (beat % 8), 90, beat, 0.75, track == Track.GUITAR) for track in DEFAULT_TRACKS]
    return ScheduledPassage(beat, beat + 1, tuple(notes), 96, bar, Mood())


PLAYING = EngineState(
    preset="film",
    source=SourceState("scene.mp4", 75, 130, estimator="builtin", thumbnail=np.full((72, 128, 3), 128, np.uint8)),
    position=Position(0, 34, 96, True, Bar(8, 32, Metre(), Key(2, True), (Chord(2, "m"), Chord(10)), 48), 9),
    notes=tuple(Note(track, 40 + 5 * (beat % 8), 90, beat, 0.75) for track in DEFAULT_TRACKS for beat in range(34)),
    passages=tuple(map(build_passage, range(38))),
    pending_change=ScheduledChange(36, ("mood", "held_tracks")),
    playing=True,
    ports=PortStatus(outputs=tuple(f"vgmc {track.title()}" for track in DEFAULT_TRACKS), inputs=("vgmc Control",)),
    osc_in=DEFAULT_OSC_IN,
    warnings=("The picture is black. Check the lens cap.",),
)


def create_app(state):
    engine = SimpleNamespace(state=state, should_exit=False, set_thumbnail_size=lambda size: None, seconds=0.0)
    return VgmcApp(engine, clock=lambda: engine.seconds)


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
async def test_snapshot(size, read_screen):
    async with create_app(PLAYING).run_test(size=size) as pilot:
        engine = pilot.app.engine
        await pilot.pause()
        for step in range(1, 61):
            video = Mood(0.8 * math.sin(step / 9), 0.6 * math.cos(step / 9))
            mood = MoodState(
                video,
                video,
                Mood(0.5 if step > 40 else -0.3, -0.6),
                (None, -0.6),
                decision=ChangeDecision(step % 41 / 100, "percentile", False),
            )
            engine.state = replace(PLAYING, mood=mood)
            engine.seconds = step / 4
            pilot.app.refresh_state()
        await pilot.pause()
        snapshot = Path(__file__).with_name("main-screen-{}x{}.txt".format(*size))
        if os.environ.get("VGMC_NEW_SNAPSHOTS"):
            snapshot.write_text(read_screen(pilot.app), encoding="utf-8")
        assert read_screen(pilot.app) == snapshot.read_text(encoding="utf-8")


async def test_screen_escapes_markup_and_redacts_password(read_screen):
    state = replace(
        PLAYING,
        settings=DEFAULTS.with_values({"source": "rtsp://me:hunter2@door/1"}),
        source=SourceState("[red]a[/]"),
        last_osc="/[b]x[/b]",
        warnings=("[@click=app.quit]gone[/]",),
    )
    async with create_app(state).run_test() as pilot:
        await pilot.pause()
        assert all(text in read_screen(pilot.app) for text in ("[red]a[/]", "/[b]x[/b]", "[@click=app.quit]gone[/]"))
        await pilot.press("s", *"sour")
        assert "rtsp://***" in read_screen(pilot.app)
        assert "hunter2" not in read_screen(pilot.app)


async def test_screen_resizes_and_exits_with_engine(read_screen):
    async with create_app(PLAYING).run_test() as pilot:
        for seconds, size in enumerate([(1, 1), (30, 8), (79, 15), (250, 70)], 1):
            await pilot.resize_terminal(*size)
            pilot.app.engine.seconds = seconds
            pilot.app.refresh_state()
            await pilot.pause()
        assert "Guitar" in read_screen(pilot.app)
        pilot.app.engine.should_exit = True
        pilot.app.refresh_state()
        assert pilot.app.return_code == 0


async def test_refresh_after_shutdown_does_nothing():
    app = create_app(PLAYING)
    async with app.run_test() as pilot:
        await pilot.pause()
    app.engine.state = None  # any use of it raises
    app.refresh_state()


@pytest.mark.parametrize(("leader", "word"), [("playing", "PLAY"), ("stopped", "WAIT"), ("absent", "WAIT")])
async def test_transport_shows_sync_source_and_state(leader, word, read_screen):
    state = replace(PLAYING, settings=DEFAULTS.with_values({"sync": "midi"}), leader=SyncStatus(leader))
    async with create_app(state).run_test(size=(80, 24)) as pilot:
        await pilot.pause()
        line = read_screen(pilot.app).splitlines()[0]
    assert all(words in line for words in (word, "96 MIDI", "SOUND"))


async def test_primer_picker_browses_directories_and_describes_files(tmp_path, monkeypatch, read_screen):
    directory = tmp_path / "My [b]Songs"
    directory.mkdir()
    shutil.copy(resolve_primer_path("waltz"), directory / "Dance.MID")
    for name in ("empty.mid", "notes.txt"):
        (directory / name).touch()
    monkeypatch.chdir(tmp_path)
    values = {}
    app = create_app(PLAYING)
    app.engine.set = values.__setitem__
    async with app.run_test() as pilot:
        await pilot.press("n", "m", "y", "enter")
        await pilot.pause()
        await app.workers.wait_for_complete([worker for worker in app.workers if not worker.is_cancelled])
        await pilot.pause()
        assert re.search(r"Dance.MID +\w+ m..or +\d+ BPM +3/4.*\n.*empty.mid +unusable", read_screen(app))
        assert "notes.txt" not in read_screen(app)
        await pilot.press("down", "enter")
    assert values == {"primer": "My [b]Songs/Dance.MID"}


def test_parameter_groups_list_each_parameter_once():
    groups = build_parameter_groups(DEFAULTS.with_values({"melody_track": "separate"}))
    assert sorted(name for labels in groups.values() for name in labels) == sorted(PARAMETERS)
