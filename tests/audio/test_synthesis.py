import numpy as np
import pytest

from vgmc.audio.mixer import LATENCY_SECONDS, Mixer
from vgmc.audio.reverb import Reverb
from vgmc.audio.sample_bank import load_sample_bank
from vgmc.audio.soundfont import MIX, SAMPLE_RATE, compute_loudness, find_soundfont, render_audio
from vgmc.errors import UserError
from vgmc.perform.events import MidiEvent
from vgmc.score.midi_writer import ScoreWriter
from vgmc.score.notes import STYLE_PROGRAMS, SUSTAIN_CC, Note, Track


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VGMC_HOME", str(tmp_path_factory.mktemp("home")))
        rendered = load_sample_bank("builtin")
        cached = load_sample_bank("builtin")
    assert np.array_equal(rendered.get_sample(Track.BASS, 40)[0], cached.get_sample(Track.BASS, 40)[0])
    return cached


def build_midi(*notes, style="band"):
    writer = ScoreWriter()
    writer.set_style(0, style)
    writer.add_notes(notes)
    return writer.to_bytes()


def mix_events(bank, seconds, *events):
    mixer = Mixer(bank)
    mixer.add(MidiEvent(event_seconds, 0, track, kind, pitch, 100) for event_seconds, track, kind, pitch in events)
    return np.concatenate([mixer.mix(LATENCY_SECONDS + block / 50, 960) for block in range(round(50 * seconds))])


def compute_rms(audio, start, end):
    return np.sqrt(np.mean(audio[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)] ** 2))


def test_render_audio_stems_sum_to_mix():
    content = build_midi(Note(Track.PIANO, 60, 100, 0, 1), Note(Track.DRUMS, 38, 100, 2, 1))
    mix, piano, drums = (render_audio(content, tracks) for tracks in (list(Track), [Track.PIANO], [Track.DRUMS]))
    assert mix.shape == (pytest.approx(3.5 * SAMPLE_RATE, abs=64), 2)
    assert np.abs(piano + drums - mix).max() < 1e-3 < compute_rms(piano, 0, 0.5)
    assert compute_rms(drums, 0, 0.99) == 0 < compute_rms(drums, 1, 1.1)


def test_render_audio_loud_passage_is_not_clipped():
    notes = [Note(Track.DRUMS, pitch, 127, 0.5, 1) for pitch in range(35, 60)]
    peaks = np.sort(np.abs(render_audio(build_midi(*notes))[:, 0]))
    assert peaks[-1] > 1
    assert peaks[-1] > peaks[-3]


@pytest.mark.parametrize("content", [None, b"", b"MThd" * 9, b"RIFF\x04\0\0\0sfbk"])
def test_render_audio_bad_soundfont_raises(tmp_path, content):
    if content is not None:
        (tmp_path / "bad.sf2").write_bytes(content)
    with pytest.raises(UserError, match=r"bad\.sf2"):
        render_audio(build_midi(), soundfont=tmp_path / "bad.sf2")


@pytest.mark.parametrize(
    ("track", "pitch"), [(Track.PIANO, 69), (Track.STRINGS, 72), (Track.BASS, 45), (Track.GUITAR, 55)]
)
def test_mixer_note_has_correct_pitch_and_timing(bank, track, pitch):
    audio = mix_events(bank, 2.5, (0.25, track, "on", pitch), (1.25, track, "off", pitch))[:, 0]
    assert compute_rms(audio, 0, 0.25) == 0 < compute_rms(audio, 0.25, 0.26)
    assert compute_rms(audio, 2.3, 2.5) < 0.02 * compute_rms(audio, 0.25, 1.25)
    spectrum = np.abs(np.fft.rfft(audio[SAMPLE_RATE // 4 :][:SAMPLE_RATE]))
    expected_hz = 440 * 2 ** ((pitch - 69) / 12)
    min_hz = round(expected_hz * 0.7)
    assert min_hz + spectrum[min_hz : 2 * min_hz].argmax() == pytest.approx(expected_hz, rel=0.015)


def test_mixer_strings_sustain_while_held(bank):
    audio = mix_events(bank, 8, (0, Track.STRINGS, "on", 60))
    levels = [compute_rms(audio, tenth / 10, tenth / 10 + 0.3) for tenth in range(5, 77)]
    assert min(levels) > 0.4 * max(levels)


def test_mixer_limits_peaks_and_drops_late_notes(bank):
    audio = mix_events(bank, 0.3, *((0, track, "on", pitch) for track in Track for pitch in range(128)))
    assert 0.1 < np.abs(audio).max() <= 1
    assert not mix_events(bank, 0.3, (-1, Track.DRUMS, "on", 36)).any()


def test_mixer_pedal_sustains_released_note_until_its_release(bank):
    def mix_note(pedal_value):
        mixer = Mixer(bank)
        messages = [(0, "on", 60, 100), (0.1, "control", SUSTAIN_CC, pedal_value), (0.2, "off", 60, 0)]
        messages.append((1.2, "control", SUSTAIN_CC, 0))
        mixer.add(MidiEvent(seconds, 0, Track.PIANO, *message) for seconds, *message in messages)
        return np.concatenate([mixer.mix(LATENCY_SECONDS + block / 50, 960) for block in range(125)])

    pedalled = mix_note(127)
    assert compute_rms(pedalled, 1, 1.2) > 3 * compute_rms(mix_note(0), 1, 1.2)
    assert compute_rms(pedalled, 2.2, 2.5) < 0.1 * compute_rms(pedalled, 1, 1.2)


def test_reverb_tail_decays_and_is_decorrelated():
    send = np.zeros(2 * SAMPLE_RATE, np.float32)
    send[:4800] = np.random.default_rng(0).normal(size=4800)
    tail = Reverb().process(send).T
    assert 1e-4 < compute_rms(tail, 1.3, 1.4) / compute_rms(tail, 0.3, 0.4) < 0.03
    assert abs(np.corrcoef(tail.T)[0, 1]) < 0.2
    reverb = Reverb()
    assert np.allclose(np.hstack([reverb.process(block) for block in np.split(send, 200)]).T, tail, atol=1e-5)


@pytest.mark.parametrize("style", STYLE_PROGRAMS)
def test_render_audio_instruments_have_their_target_loudness(style):
    notes = [
        Note(track, pitch, 96, 12 * track_index + 2 * index * MIX[track].note_seconds, 2 * MIX[track].note_seconds)
        for track_index, track in enumerate(Track)
        for index, pitch in enumerate(MIX[track].reference_pitches)
    ]
    audio = render_audio(build_midi(*notes, style=style), soundfont="builtin", tail_seconds=0)
    frame_counts = [round(len(mix.reference_pitches) * mix.note_seconds * SAMPLE_RATE) for mix in MIX.values()]
    levels = [compute_loudness(audio[6 * index * SAMPLE_RATE :][:count]) for index, count in enumerate(frame_counts)]
    assert levels == pytest.approx([MIX[track].loudness_db for track in Track], abs=2.5)


def test_find_soundfont_prefers_system_font(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_DIRS", str(tmp_path))
    assert find_soundfont().name == "TimGM6mb.sf2"
    system_path = tmp_path / "sounds" / "sf2" / "FluidR3_GM.sf2"
    system_path.parent.mkdir(parents=True)
    system_path.write_bytes(b"RIFF\0\0\0\0sfbk")
    assert find_soundfont() == system_path
    assert find_soundfont("builtin").name == "TimGM6mb.sf2"
