"""The shipped model, through the Composer protocol."""

import random
from dataclasses import replace
from functools import cache
from itertools import groupby, pairwise

import numpy as np
import pytest

from vgmc.compose.labeller import load_shipped_labeller
from vgmc.compose.protocol import ComposeRequest, Constraints
from vgmc.compose.registry import open_composer
from vgmc.compose.transformer.inference import CachedTrunk
from vgmc.errors import UserError
from vgmc.mood.types import Mood
from vgmc.pipeline.configs import build_compose_request, load_selected_primer
from vgmc.score.harmony import CHORD_TONES, Chord, Key
from vgmc.score.notes import DEFAULT_TRACKS, Metre, Note, Track
from vgmc.score.primer import load_primer
from vgmc.score.quantized import KIT, Part
from vgmc.settings.presets import list_preset_names, load_named_preset
from vgmc.training.music.evaluation.controllability import measure_endurance, measure_jumps
from vgmc.training.music.evaluation.samples import generate_piece, split_windows

BUSY = ComposeRequest(Mood(0.6, 0.9))
CALM = ComposeRequest(Mood(-0.6, -0.8))
PITCH_RANGES = {Track.BASS: (28, 60), Track.GUITAR: (40, 86), Track.STRINGS: (36, 96), Track.PIANO: (21, 108)}


def compose_until(composer, request, beat):
    passages = [composer.compose(request)]
    while passages[-1].end_beat < beat and not passages[-1].final:
        passages.append(composer.compose(request))
    return passages


@cache
def compose_passages(request, beats, seed=1):
    return compose_until(open_composer("transformer", seed), request, beats)


def collect_notes(passages):
    return [note for passage in passages for note in passage.notes]


def compose_notes(request, beats, seed=1):
    return collect_notes(compose_passages(request, beats, seed))


def collect_tracks(notes):
    return {note.track for note in notes}


def collect_melody(score):
    return score.notes[score.notes["part"] == Part.MELODY][["step", "pitch"]].tolist()


def constrain(request, **fields):
    return replace(request, constraints=Constraints(**fields))


def test_same_seed_repeats():
    assert compose_passages(BUSY, 8) == compose_until(open_composer("transformer", 1), BUSY, 8)
    assert compose_notes(BUSY, 8) != compose_notes(BUSY, 8, seed=8)


def test_urgent_passage_is_a_sixteenth_and_next_ends_on_pulse():
    composer = open_composer("transformer", 1)
    urgent, following = (composer.compose(replace(BUSY, is_urgent=is_urgent)) for is_urgent in (True, False))
    assert (urgent.end_beat, following.start_beat, following.end_beat) == (0.25, 0.25, 1)
    assert urgent.bar == following.bar
    assert max(note.start_beat for note in urgent.notes) < 0.25 <= min(note.start_beat for note in following.notes)


def test_numpy_mood_plays_as_floats():
    passages = compose_until(open_composer("transformer", 1), ComposeRequest(Mood(*np.array([0.5, -0.5]))), 4)
    assert passages == compose_passages(ComposeRequest(Mood(0.5, -0.5)), 4)


@pytest.mark.parametrize("primer", [None, "chase"])
@pytest.mark.parametrize("transition", ["flow", "restart"])
@pytest.mark.parametrize("beat", [4, 6])
def test_rewind_restores_state(primer, transition, beat):
    fields = {"primer": primer and load_primer(primer), "transition": transition}
    busy = replace(BUSY, **fields)
    composer = open_composer("transformer", 1)
    compose_until(composer, busy, 9)
    compose_until(composer, replace(CALM, **fields), 15)
    composer.rewind(beat)
    assert compose_until(composer, busy, 16) == compose_passages(busy, 16)[beat:]


@pytest.mark.parametrize("seed", range(3))
def test_random_changes_and_rewinds_stay_playable(seed):
    rng = random.Random(seed)
    composer = open_composer("transformer", seed)
    primers = [None, load_primer("waltz"), load_primer("lullaby")]
    request = BUSY
    notes = []
    beat = 0.0
    for _ in range(160):
        if rng.random() < 0.25:
            request = ComposeRequest(
                Mood(rng.uniform(-1, 1), rng.uniform(-1, 1)),
                style=rng.choice(["band", "game", "cinematic", "ambient"]),
                primer=request.primer if rng.random() < 0.8 else rng.choice(primers),
                key=rng.choice([None, Key(6, True), Key(7, None)]),
                metre=rng.choice([None, None, Metre(7, 8), Metre(5, 4), Metre(2, 4), Metre(1, 4), Metre(7, 4)]),
                bpm=rng.choice([None, 30.0, 300.0]),
                temperature=rng.uniform(0.5, 1.5),
                guidance=rng.uniform(0, 3),
                transition=rng.choice(["flow", "flow", "restart"]),
                end_beat=rng.choice([None] * 5 + [beat + 3]),
                constraints=Constraints(
                    required_parts=frozenset(rng.sample(list(Part), rng.choice([0, 0, 2]))),
                    silent_parts=frozenset(rng.sample(list(Part), rng.choice([0, 0, 2, 6]))),
                ),
            )
            beat = max(0, beat - rng.randrange(8) / 4)
            composer.rewind(beat)
            notes = [note for note in notes if note.start_beat < beat - 1e-6]
        passage = composer.compose(request)
        assert passage.bar.start_beat <= passage.start_beat == beat < passage.end_beat <= passage.bar.end_beat
        assert all(passage.start_beat <= note.start_beat < passage.end_beat for note in passage.notes)
        notes += passage.notes
        beat = passage.end_beat
    assert len({(note.track, note.pitch, note.start_beat) for note in notes}) == len(notes) > 200
    for note in notes:
        low, high = PITCH_RANGES.get(note.track, (0, 127))
        assert low <= note.pitch <= high and 1 <= note.velocity <= 127 and note.beats > 0
        assert note.track != Track.DRUMS or note.pitch in KIT


def test_arousal_raises_note_count_and_tempo():
    busy, calm = (np.array([len(compose_notes(request, 32, seed)) for seed in range(4)]) for request in (BUSY, CALM))
    assert busy.sum() > 2.5 * calm.sum()
    assert (busy > 2 * calm).all()
    assert compose_passages(BUSY, 1)[0].bpm > 1.3 * compose_passages(CALM, 1)[0].bpm
    assert compose_passages(replace(BUSY, bpm=77.0), 1)[0].bpm == 77


@pytest.mark.parametrize("style", ["band", "game", "cinematic"])
def test_high_arousal_has_all_tracks_in_every_section(style):
    notes = compose_notes(ComposeRequest(Mood(0, 0.8), style), 96, seed=2)
    for _, section in groupby(notes, lambda note: note.start_beat // 32):
        assert collect_tracks(section) == set(DEFAULT_TRACKS)


def test_falling_arousal_stops_drums_at_once():
    composer = open_composer("transformer", 2)
    busy_passages = compose_until(composer, BUSY, 10)
    calm_passages = compose_until(composer, CALM, 24)
    assert Track.DRUMS in collect_tracks(collect_notes(busy_passages))
    assert Track.DRUMS not in collect_tracks(collect_notes(calm_passages))


def test_mood_change_keeps_tonic_and_bar_lines():
    composer = open_composer("transformer", 2)
    busy_passages = compose_until(composer, BUSY, 10)
    calm_passages = compose_until(composer, CALM, 16)
    assert len({passage.bar.key.tonic for passage in busy_passages + calm_passages}) == 1
    assert (busy_passages[-1].bar.key.minor, calm_passages[-1].bar.key.minor) == (False, True)
    assert all(passage.bar.start_beat == 4 * passage.bar.number for passage in calm_passages)


@pytest.mark.parametrize("mood", [Mood(-0.8, 0.8), Mood(0.8, -0.8), Mood(0.8, 0.8), Mood(-0.8, -0.8)])
def test_corner_moods_are_labelled_as_requested(mood):
    label = load_shipped_labeller().estimate_mood(generate_piece("transformer", 3, 25, ComposeRequest(mood)).score)
    assert label.valence * mood.valence > 0.2
    assert label.arousal * mood.arousal > 0.3


def test_second_bar_after_jump_has_new_mood():
    assert measure_jumps("transformer", range(8)) == 1


def test_variation_changes_settled_pattern():
    composer = open_composer("transformer", 1)
    compose_until(composer, BUSY, 16)
    original = collect_notes(compose_until(composer, BUSY, 24))
    composer.rewind(16)
    varied = collect_notes(compose_until(composer, replace(BUSY, variation=1), 24))
    old, new = (
        {(note.track, note.start_beat, note.pitch) for note in notes if note.track != Track.DRUMS}
        for notes in (original, varied)
    )
    assert len(old & new) < 0.5 * len(old | new)


def test_bass_and_melody_are_monophonic():
    notes = compose_notes(BUSY, 64)
    for line in ([note for note in notes if note.track == Track.BASS], [note for note in notes if note.is_melody]):
        assert len(line) > 20
        assert all(first.start_beat + first.beats <= second.start_beat + 1e-6 for first, second in pairwise(line))


@pytest.mark.parametrize("seed", [5, 6, 7])
def test_game_bass_does_not_stay_on_one_pitch_class(seed):
    request = ComposeRequest(Mood(-0.5, 0.8), "game", key=Key.parse("D minor"), bpm=120.0)
    counts = np.bincount([note.pitch % 12 for note in compose_notes(request, 64, seed) if note.track == Track.BASS])
    assert counts.max() < 0.85 * counts.sum()


def test_cinematic_drums_are_accents():
    drums = [note.pitch for note in compose_notes(replace(BUSY, style="cinematic"), 32) if note.track == Track.DRUMS]
    assert 0 < len(drums) <= 8 * 8
    assert not {42, 44, 46, 51} & set(drums)


def test_film_preset_has_polyphonic_strings():
    settings = load_named_preset("film").apply()
    score = generate_piece(
        "transformer", 1, 50, build_compose_request(settings, Mood(-0.3, -0.2), load_selected_primer(settings))
    ).score
    voices = [(bar.count_sounding_notes(Part.STRINGS) > 0).sum(1).max() for bar in split_windows(score, 1)]
    assert min(voices) >= 1
    assert np.median(voices) >= 2


def test_ambient_stays_sustained_at_high_arousal():
    ambient, band = (compose_notes(replace(BUSY, style=style), 32) for style in ("ambient", "band"))
    lengths = [np.mean([note.beats for note in notes if note.track != Track.DRUMS]) for notes in (ambient, band)]
    assert lengths[0] > max(1, 1.5 * lengths[1])
    assert Track.DRUMS not in collect_tracks(ambient)


@pytest.mark.parametrize("name", list_preset_names())
def test_preset_has_unmuted_notes_at_lowest_arousal(name):
    settings = load_named_preset(name).apply()
    notes = compose_notes(build_compose_request(settings, Mood(0, -1), load_selected_primer(settings)), 32)
    assert {note.start_beat // 8 for note in notes if not settings.tracks[note.track].mute} >= {0, 1, 2, 3}


def test_fixed_chords_are_played():
    chords = (Chord(9), Chord(4, "m"))
    passages = compose_passages(constrain(replace(BUSY, key=Key(4, True), metre=Metre(6, 8)), chords=chords), 24)
    assert {(passage.bar.key, passage.bar.metre, passage.bar.chords) for passage in passages} == {
        (Key(4, True), Metre(6, 8), chords)
    }
    notes = [note for note in collect_notes(passages) if note.track != Track.DRUMS]
    is_chord_tone = [CHORD_TONES[chords[note.start_beat % 3 >= 1.5].to_index(), note.pitch % 12] for note in notes]
    assert np.average(is_chord_tone, weights=[note.beats for note in notes]) > 0.75


def test_fixed_part_plays_exactly_its_notes():
    riff = tuple(Note(Track.BASS, pitch, 82, beat, 0.5) for beat, pitch in [(0, 40), (0.75, 43), (2, 45), (3.5, 47)])
    notes = compose_notes(constrain(BUSY, fixed_parts=frozenset({Part.BASS}), notes=riff), 12)
    assert (
        tuple(replace(note, start_beat=note.start_beat % 4) for note in notes if note.track == Track.BASS) == riff * 3
    )
    assert collect_tracks(notes) == set(DEFAULT_TRACKS)


def test_required_parts_play_in_every_bar():
    notes = compose_notes(constrain(CALM, required_parts=frozenset({Part.DRUMS, Part.GUITAR})), 24)
    for track in (Track.DRUMS, Track.GUITAR):
        assert {note.start_beat // 4 for note in notes if note.track == track} == set(range(6))


def test_silent_parts_have_no_notes():
    notes = compose_notes(constrain(BUSY, silent_parts=frozenset({Part.DRUMS, Part.STRINGS})), 16)
    assert collect_tracks(notes) == {Track.BASS, Track.PIANO, Track.GUITAR}


@pytest.mark.parametrize("primer", [None, "chase"])
def test_melody_does_not_hammer_one_pitch(primer):
    request = ComposeRequest(Mood(0.8, 0.8), temperature=0.6, primer=primer and load_primer(primer))
    melody = [note.pitch for note in compose_notes(request, 32) if note.is_melody]
    assert 0 < max(len(list(run)) for _, run in groupby(melody)) <= 6


def test_theme_returns_in_fourth_section():
    sections = split_windows(generate_piece("transformer", 4, 70, ComposeRequest(Mood(0.5, 0.2))).score)
    first, second, _, fourth = (set(collect_melody(section)) for section in sections[:4])
    assert len(first & fourth) > 0.7 * len(first) > 5
    assert len(first & second) < 0.7 * len(first)


@pytest.mark.parametrize("request_", [BUSY, CALM])
def test_piece_ends_on_tonic_at_end_beat(request_):
    passages = compose_passages(replace(request_, end_beat=23.0), 99)
    last = passages[-1]
    key = last.bar.key
    assert last.final and last.start_beat == 20
    assert passages[-2].bar.chords[1] == Chord((key.tonic + 7) % 12)
    pitched = [note for note in last.notes if note.track != Track.DRUMS]
    assert {(note.pitch - key.tonic) % 12 for note in pitched} <= {0, 3 if key.minor else 4, 7}
    assert {note.start_beat + note.beats for note in pitched} == {23}
    assert (min(note.pitch for note in pitched) - key.tonic) % 12 == 0


def test_sad_mood_moves_major_primer_to_relative_minor():
    request = replace(CALM, primer=load_primer("anthem"))
    assert compose_passages(request, 1)[0].bar.key == Key.parse("B minor")
    assert compose_passages(replace(request, key=Key.parse("D")), 1)[0].bar.key == Key.parse("D minor")


@pytest.mark.parametrize("name", ["anthem", "lullaby", "waltz"])
def test_primer_is_continued_and_not_replayed(name):
    primer = load_primer(name)
    request = ComposeRequest(Mood(0.5, 0), primer=primer)
    first = compose_passages(request, 1)[0]
    assert (first.bar.key, first.bar.metre, first.bpm) == (primer.key, primer.metre, primer.bpm)
    primer_bars = [collect_melody(bar) for bar in split_windows(primer.score, 1)]
    bars = [collect_melody(bar) for bar in split_windows(generate_piece("transformer", 1, 30, request).score, 1)]
    assert not [bar for bar in bars if len(bar) > 2 and bar in primer_bars]


def test_slow_calm_piece_has_no_silence_or_loop():
    piece = generate_piece("transformer", 5, 400, ComposeRequest(Mood(-1, -1), "ambient", bpm=50.0))
    figures = measure_endurance(piece.score)
    assert figures["longest silence, s"] < 4
    assert figures["fewest distinct bars in 32"] >= 6


def test_loop_ends_at_low_temperature():
    request = ComposeRequest(Mood(0.8, -0.5), "game", bpm=120.0, temperature=0.5)
    assert measure_endurance(generate_piece("transformer", 1, 96, request).score)["fewest distinct bars in 32"] >= 8


def test_missing_or_damaged_model_is_named(home):
    with pytest.raises(UserError, match="Choose from: transformer"):
        open_composer("nothing", 0)
    (home / "models" / "music" / "mine").mkdir(parents=True)
    (home / "models" / "music" / "mine" / "model.json").write_text("{")
    with pytest.raises(UserError, match="damaged"):
        open_composer("mine", 0)


def test_trunk_writes_only_new_cache_rows(monkeypatch):
    """The views of the KV cache overlap, which onnxruntime permits but does not specify. Run this before upgrading."""
    run_trunk = CachedTrunk.run
    checked_rows = []

    def run_and_compare(trunk, inputs, row, context_length):
        stop_row = row + len(inputs["events"])
        if not checked_rows:
            trunk.cache[..., row:, :] = 1  # so that zero-filling shows
        elif row < 2 * checked_rows[-1]:
            return run_trunk(trunk, inputs, row, context_length)
        expected = trunk.cache.copy()
        hidden = run_trunk(trunk, inputs, row, context_length)
        expected[:-1, :, row:stop_row] = trunk.cache[:-1, :, row:stop_row]
        assert np.array_equal(trunk.cache, expected)
        checked_rows.append(row)
        return hidden

    monkeypatch.setattr(CachedTrunk, "run", run_and_compare)
    compose_until(open_composer("transformer", seed=1), BUSY, 64)
    assert checked_rows[-1] >= 256
