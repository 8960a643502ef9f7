"""The checkpoint's tokenizer and top-p sampling."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from vgmc.compose.thesis.generation import sample_token
from vgmc.compose.thesis.tokenizer import START, VOCABULARY, TimedNote, decode_notes, encode_notes, encode_primer
from vgmc.score.notes import DEFAULT_TRACKS, Track
from vgmc.score.primer import list_primer_names, load_primer

NAMES = {token: name for name, token in VOCABULARY.items()}
QUANTILES = np.linspace(0, 1, 1000, endpoint=False)


def test_encode_notes_orders_simultaneous_events():
    notes = [TimedNote(Track.PIANO, 60, 0, 1200), *(TimedNote(track, 60, 1200, 1208) for track in DEFAULT_TRACKS)]
    assert [NAMES[token] for token in encode_notes(notes, 1208)] == [
        *("ON_PIANO 60", "TIMESHIFT 1000", "TIMESHIFT 200"),
        *(f"ON_{name} 60" for name in ("DRUMS", "BASS", "GUITAR", "PIANO", "STRINGS")),
        *("OFF_PIANO 60", "TIMESHIFT 8"),
    ]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from(DEFAULT_TRACKS), st.integers(0, 2), st.integers(1, 200)), max_size=30))
def test_notes_round_trip_with_retriggers(spec):
    free_ms = dict.fromkeys(DEFAULT_TRACKS, 0)
    notes = []
    for track, gap, length in spec:
        notes.append(TimedNote(track, 60, free_ms[track] + 8 * gap, free_ms[track] + 8 * (gap + length)))
        free_ms[track] = notes[-1].end_ms
    assert set(decode_notes(encode_notes(notes, max(free_ms.values()) + 8))) == set(notes)


def test_decode_notes_ignores_redundant_events():
    names = "OFF_BASS 40", "ON_BASS 40", "ON_BASS 40", "TIMESHIFT 8", "OFF_BASS 40", "OFF_BASS 40", "ON_PIANO 50"
    assert decode_notes(map(VOCABULARY.get, names)) == [
        TimedNote(Track.BASS, 40, 0, 8),
        TimedNote(Track.PIANO, 50, 8, None),
    ]


def test_encode_primer_keeps_pitches_and_duration():
    for primer in map(load_primer, list_primer_names()):
        tokens = encode_primer(primer)
        assert tokens[0] == START
        assert set(tokens) <= set(NAMES)
        assert abs(sum(token.ms for token in tokens) - 1000 * primer.score.seconds) <= 5
        assert {note.pitch for note in decode_notes(tokens)} == set(primer.score.notes["pitch"].tolist())


def test_sample_token_follows_temperature_and_top_p():
    logits = np.append(1.2 * np.log([0.1, 0.3, 0.15, 0.45]), -np.inf)
    counts = np.bincount([sample_token(logits, 1.0, 0, quantile)[0] for quantile in QUANTILES], minlength=5)
    np.testing.assert_allclose(counts, [0, 400, 0, 600, 0], atol=1)


def test_sample_token_narrow_nucleus_raises_temperature():
    logits = np.array([4.0, 0, 0, 0, 0, 0])
    runs = [0]
    for _ in range(40):
        runs.append(sample_token(logits, 1.0, runs[-1], 0.0)[1])
    assert runs[:6] == [0, 1, 2, 3, 4, 5]
    assert 0 in runs[6:]
