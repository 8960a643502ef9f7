from unittest.mock import Mock

import pytest

from vgmc.engine.transport import Transport
from vgmc.perform.events import FinishedEvent, Position
from vgmc.settings.parameters import DEFAULTS


@pytest.fixture
def music():
    return Mock(position=Position(beat=10, bpm=60, running=True))


@pytest.fixture
def source():
    return Mock(remaining_seconds=10, is_recorded=True, is_finished=False)


@pytest.fixture
def transport(music, source):
    return Transport(DEFAULTS, music, source, duration_seconds=None)


def test_plan_ending_follows_tempo_and_seek(transport, music, source):
    transport.plan_ending()
    assert transport.state.end_beat == 20
    music.position = Position(beat=12, bpm=120, running=True)
    source.remaining_seconds = 8
    transport.plan_ending()
    assert transport.state.end_beat == 28
    source.remaining_seconds = 100
    transport.plan_ending()
    assert transport.state.end_beat is None


def test_plan_ending_keeps_manual_end(transport):
    transport.end()
    transport.plan_ending()
    assert transport.state.end_beat == 10


def test_end_cancels_loop_then_stops_after_cadence(transport):
    transport.set_looping(True)
    transport.end()
    transport.set_looping(True)
    assert (transport.state.is_playing, transport.state.is_looping) == (True, False)
    transport.handle_events([FinishedEvent(seconds=12, beat=12)])
    assert (transport.state.is_playing, transport.state.end_beat) == (False, None)


@pytest.mark.parametrize("is_recorded", [True, False])
def test_stop_pauses_only_recorded_source(transport, source, is_recorded):
    source.is_recorded = is_recorded
    transport.stop()
    assert transport.state.is_source_paused == is_recorded
    transport.play()
    assert not transport.state.is_source_paused
