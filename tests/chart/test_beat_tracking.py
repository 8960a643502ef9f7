import mido
import numpy as np
import pytest

from vgmc.audio.soundfont import SAMPLE_RATE, render_audio
from vgmc.chart.audio import build_audio_frame, convert_to_mono
from vgmc.chart.beat_grid import Tempo, build_steps
from vgmc.chart.beat_tracking import estimate_lag, estimate_tempos
from vgmc.chart.midi_input import find_matching_take, read_midi_tempos
from vgmc.chart.spectrogram import compute_spectrograms
from vgmc.score.midi_writer import ScoreWriter
from vgmc.score.notes import Metre, Note, Track


@pytest.mark.parametrize("arguments", [{}, {"bpm": 140}, {"offset_seconds": 0.3 + 8 * 60 / 140}])
def test_estimate_tempos_fills_missing_values(encoding, arguments):
    (tempo,) = estimate_tempos(encoding, **arguments)
    assert (tempo.bpm, tempo.beats_per_bar) == (140, 4)
    assert tempo.seconds % (120 / 140) == pytest.approx(0.3, abs=0.012)


def test_estimate_tempos_tracks_drift(model, build_take):
    bpms = np.linspace(120, 150, 40)
    samples = convert_to_mono([build_audio_frame(render_audio(build_take(bpms)), SAMPLE_RATE)])
    beat_times = np.array(
        [tempo.seconds for tempo in estimate_tempos(model.encode_audio(compute_spectrograms(samples)))]
    )
    assert np.mean([np.abs(beat_times - beat).min() < 0.03 for beat in np.cumsum(60 / bpms)[:-1]]) > 0.9


@pytest.mark.parametrize("lag", [-0.04, 0.03])
def test_estimate_lag_finds_grid_offset(encoding, lag):
    assert estimate_lag(encoding.flux, build_steps([Tempo(0.3 - lag, 140)], 10)) == pytest.approx(lag, abs=0.01)


def test_read_midi_tempos_keeps_bar_lines(tmp_path):
    score = ScoreWriter()
    score.set_tempo(0, 120)
    for beat, metre in ((0, Metre()), (4, Metre()), (8, Metre(7, 8)), (11.5, Metre(3, 4)), (14.5, Metre(3, 4))):
        score.add_barline(beat, metre)
    score.set_tempo(15.5, 60)
    score.add_notes([Note(Track.PIANO, 60, 80, 0, 17.5)])
    score.save(tmp_path / "take.mid")
    assert find_matching_take(tmp_path / "take.wav") == tmp_path / "take.mid"
    assert read_midi_tempos(tmp_path / "take.mid", 1) == (Tempo(1, 120), Tempo(6.75, 120, 3), Tempo(8.75, 60, 3, 1))


def test_find_matching_take_ignores_other_midi(tmp_path):
    file = mido.MidiFile()
    file.add_track("Melody").extend([mido.Message("note_on", note=60), mido.Message("note_off", note=60, time=99)])
    file.save(tmp_path / "song.mid")
    assert find_matching_take(tmp_path / "song.mp3") is None
    assert find_matching_take(tmp_path / "alone.mp3") is None
