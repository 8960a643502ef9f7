import numpy as np
import pytest

from vgmc.audio.arousal_model import ANALYSIS_RATE
from vgmc.audio.feedback_guard import FeedbackGuard
from vgmc.audio.sound_analysis import SoundMeter
from vgmc.perform.events import MidiEvent
from vgmc.score.notes import Track

BLOCK_LENGTH = ANALYSIS_RATE // 10
VELOCITIES = [0] * 20 + [40] * 100 + [115] * 80 + [30] * 60  # one note per reading; 0 for none


def measure_offsets(*, is_guarded, music_gain=0.3, latency_count=0, external_amplitudes=None):
    """Return each reading's offset, for an input that sums the music and an external noise."""
    rng = np.random.default_rng(0)
    guard = FeedbackGuard() if is_guarded else None
    meter = SoundMeter(guard)
    offsets = []
    for index, velocity in enumerate(VELOCITIES):
        seconds = index / 10
        if guard and velocity:
            guard.add_events(MidiEvent(seconds, 0, Track.PIANO, kind, 60, velocity) for kind in ("on", "off"))
        music_amplitude = music_gain * (VELOCITIES[max(0, index - latency_count)] / 127) ** 2
        external_amplitude = external_amplitudes[index] if external_amplitudes else 3e-4
        offsets.append(
            meter.update(rng.normal(0, np.hypot(music_amplitude, external_amplitude), BLOCK_LENGTH), seconds)
        )
    return np.array(offsets)


def test_meter_unguarded_music_raises_arousal():
    assert measure_offsets(is_guarded=False).max() > 0.3


@pytest.mark.parametrize(("music_gain", "latency_count"), [(0.3, 0), (0.03, 0), (0.3, 15)])
def test_guard_own_music_does_not_raise_arousal(music_gain, latency_count):
    assert measure_offsets(is_guarded=True, music_gain=music_gain, latency_count=latency_count).max() < 0.02


@pytest.mark.parametrize("music_gain", [0, 0.03])
def test_guard_external_sound_raises_arousal(music_gain):
    amplitudes = [0.2 if 90 <= index < 110 else 0.003 for index in range(len(VELOCITIES))]
    offsets = measure_offsets(is_guarded=True, music_gain=music_gain, external_amplitudes=amplitudes)
    assert offsets[92:110].min() > 0.3


def test_guard_without_music_passes_offset():
    assert FeedbackGuard().filter_offset(-0.25, level_db=-40, now_seconds=0) == -0.25


def test_guard_lost_note_off_expires():
    guard = FeedbackGuard()
    guard.add_events([MidiEvent(0, 0, Track.PIANO, "on", 60, 100)])
    assert guard.filter_offset(-0.25, level_db=-40, now_seconds=60) == -0.25
