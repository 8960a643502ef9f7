import av
import numpy as np
import pytest

from vgmc.audio.soundfont import SAMPLE_RATE, render_audio
from vgmc.chart.audio import build_audio_frame, read_audio
from vgmc.chart.model import ChartModel
from vgmc.chart.spectrogram import compute_spectrograms
from vgmc.score.midi_writer import ScoreWriter
from vgmc.score.notes import Metre, Note, Track

CODECS = {".wav": "pcm_s16le", ".flac": "flac", ".mp3": "libmp3lame", ".ogg": "vorbis", ".opus": "libopus"}


@pytest.fixture(scope="session")
def write_audio():
    def write(path, stereo, **tags):
        with av.open(f"file:{path}", "w") as container:
            container.metadata.update(tags)
            options = {"strict": "-2", "b": "96k"}  # a higher rate can overflow LAME's buffer as it flushes
            stream = container.add_stream(CODECS[path.suffix], SAMPLE_RATE, options, layout="stereo")
            container.mux(stream.encode(build_audio_frame(stereo.astype(np.float32), SAMPLE_RATE)))
            container.mux(stream.encode())
        return path

    return write


@pytest.fixture(scope="session")
def build_take():
    """Builds a take of a rock beat with bass and melody, from the tempo of each beat."""

    def build(bpms):
        score = ScoreWriter()
        notes = []
        for beat, bpm in enumerate(bpms):
            score.set_tempo(beat, bpm)
            root = (45, 41, 48, 43)[beat // 4 % 4]
            if beat % 4 == 0:
                score.add_barline(beat, Metre())
                notes += [Note(Track.STRINGS, root + step, 70, beat, 4) for step in (12, 19)]
            notes += [Note(Track.DRUMS, (36, 38)[beat % 2], 110, beat, 0.1), Note(Track.BASS, root - 12, 90, beat, 0.9)]
            notes += [Note(Track.DRUMS, 42, 70, beat + offset, 0.1) for offset in (0, 0.5)]
            rhythm = ((0, 0.5), (0, 0.25, 0.5, 0.75), (0, 0.5), (0,))[beat % 4]
            notes += [Note(Track.PIANO, root + 24 + int(12 * offset), 95, beat + offset, 0.25) for offset in rhythm]
        score.add_notes(notes)
        return score.to_bytes()

    return build


@pytest.fixture(scope="session")
def samples(build_take):
    """Six bars at 140 BPM, whose first downbeat is at 300 ms."""
    return np.pad(render_audio(build_take([140] * 24), tail_seconds=0.5), ((round(0.3 * SAMPLE_RATE), 0), (0, 0)))


@pytest.fixture(scope="session")
def song_path(samples, write_audio, tmp_path_factory):
    return write_audio(tmp_path_factory.mktemp("song") / "song.wav", samples)


@pytest.fixture(scope="session")
def model():
    return ChartModel()


@pytest.fixture(scope="session")
def encoding(model, song_path):
    return model.encode_audio(compute_spectrograms(read_audio(song_path)))
