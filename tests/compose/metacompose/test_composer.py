"""MetaCompose, through the Composer protocol."""

import json
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from vgmc.compose.metacompose import evolution, generator
from vgmc.compose.protocol import ComposeRequest, Constraints
from vgmc.compose.registry import list_composer_names, open_composer
from vgmc.engine.actions import save_primer
from vgmc.errors import UserError
from vgmc.mood.types import Mood
from vgmc.score.harmony import CHORD_TONES, MODE_TONES, Chord, Key
from vgmc.score.notes import DEFAULT_TRACKS, Metre, Track
from vgmc.score.primer import load_primer
from vgmc.score.quantized import KIT, Part
from vgmc.training.music.evaluation.controllability import measure_control
from vgmc.training.music.evaluation.samples import NINE_MOODS, generate_piece

HAPPY = ComposeRequest(Mood(0.7, 0.8))
SAD = ComposeRequest(Mood(-0.7, -0.8))
NEUTRAL = ComposeRequest(Mood(0, 0))
RANGES = {Track.BASS: (28, 55), Track.GUITAR: (40, 88), Track.STRINGS: (40, 91), Track.PIANO: (33, 96)}


class ComposerHarness:
    """Collects the notes and bars that a composer has produced and not rewound."""

    def __init__(self, seed=1, name="metacompose"):
        self.composer = open_composer(name, seed)
        self.notes = []
        self.bars = {}
        self.beat = 0.0

    def compose_until(self, request, end_beat):
        while self.beat < end_beat:
            self.last_passage = passage = self.composer.compose(request)
            assert passage.bar.start_beat <= passage.start_beat == self.beat < passage.end_beat <= passage.bar.end_beat
            starts = [self.beat, *(note.start_beat for note in passage.notes)]
            assert starts == sorted(starts) and starts[-1] < passage.end_beat
            self.notes += passage.notes
            self.bars[passage.bar.number] = passage.bar
            self.beat = passage.end_beat
        return self

    def rewind(self, beat):
        self.composer.rewind(beat)
        self.notes = [note for note in self.notes if note.start_beat < beat]
        self.beat = beat
        return self

    def get_notes(self, start, end):
        return [note for note in self.notes if start <= note.start_beat < end]

    def get_melody(self, start=0, beats=32):
        return [
            (note.start_beat - start, note.pitch) for note in self.get_notes(start, start + beats) if note.is_melody
        ]

    def get_contour(self, start=0, beats=32):
        """Return the melody's onsets and interval signs, which do not depend on mode or register."""
        return [
            (beat, np.sign(next_pitch - pitch))
            for (beat, pitch), (_, next_pitch) in pairwise(self.get_melody(start, beats))
        ]


def test_open_composer_unknown_kind_raises(home):
    assert {"metacompose", "transformer"} <= set(list_composer_names())
    manifest = home / "models" / "music" / "mine" / "model.json"
    manifest.parent.mkdir(parents=True)
    for content, cause in (({"kind": "oracle"}, "unknown kind, 'oracle'"), ({}, "damaged"), ([], "damaged")):
        manifest.write_text(json.dumps(content))
        with pytest.raises(UserError, match=cause):
            open_composer("mine", 0)


def test_compose_is_deterministic_per_seed():
    first = ComposerHarness().compose_until(HAPPY, 16).notes
    generator.generate_composition.cache_clear()
    assert ComposerHarness().compose_until(HAPPY, 16).notes == first
    assert (
        ComposerHarness(7).compose_until(HAPPY, 16).get_contour()
        != ComposerHarness().compose_until(HAPPY, 16).get_contour()
    )


@pytest.mark.parametrize("transition", ["flow", "restart"])
def test_rewind_restores_state_and_archive(transition):
    happy, sad, neutral = (replace(request, transition=transition) for request in (HAPPY, SAD, NEUTRAL))
    expected = ComposerHarness().compose_until(happy, 20).compose_until(neutral, 48)
    rewound = (
        ComposerHarness()
        .compose_until(happy, 11)
        .compose_until(sad, 22)
        .rewind(6.25)
        .compose_until(happy, 20)
        .compose_until(neutral, 48)
    )
    assert rewound.notes == expected.notes


@pytest.mark.parametrize("seed", [100, 101])  # unique seeds, since the generator caches its results
def test_compose_random_changes_give_valid_notes(seed, monkeypatch):
    monkeypatch.setattr(evolution, "GENERATION_COUNT", 4)
    rng = np.random.default_rng(seed)
    harness = ComposerHarness(seed)
    request = HAPPY
    choices = {
        "style": ["band", "game", "cinematic", "ambient"],
        "primer": [None, load_primer("lullaby")],
        "key": [None, Key(6, True), Key(11, None)],
        "metre": [None, *map(Metre.parse, ("7/8", "5/4", "1/4", "5/16", "3/2"))],
        "temperature": [0.5, 1.5],
        "guidance": [0.0, 3.0],
        "transition": ["flow", "restart"],
        "variation": [0, 5],
        "constraints": [
            Constraints(chords=chords)
            for chords in ((None, None), (Chord(1, "dim"), None), (Chord(6), Chord(3, "sus4")))
        ],
    }
    for _ in range(40):
        name = rng.choice(list(choices))
        request = replace(
            request,
            mood=Mood(*rng.uniform(-1.2, 1.2, 2)).clip(),
            end_beat=harness.beat + 3 if rng.random() < 0.15 else None,
            **{name: choices[name][rng.integers(len(choices[name]))]},
        )
        harness.rewind(max(0, harness.beat - rng.integers(8) / 4)).compose_until(
            request, harness.beat + rng.integers(1, 7)
        )
    assert len({(note.track, note.pitch, note.start_beat) for note in harness.notes}) == len(harness.notes) > 400
    for note in harness.notes:
        assert 1 <= note.velocity <= 127 and note.beats > 0
        assert note.pitch in (KIT if note.track == Track.DRUMS else range(*np.add(RANGES[note.track], (0, 1))))


def test_bass_mid_bar_change_stays_monophonic():
    harness = ComposerHarness().compose_until(SAD, 5).compose_until(HAPPY, 12)
    bass = [note for note in harness.notes if note.track == Track.BASS]
    assert all(first.start_beat + first.beats <= second.start_beat for first, second in pairwise(bass))
    assert Track.DRUMS in {note.track for note in harness.get_notes(5, 6)} - {
        note.track for note in harness.get_notes(0, 5)
    }


@pytest.mark.parametrize("valence", [-1, -0.5, 0, 0.25, 1])
def test_melody_meets_constraints_in_every_mode(valence):
    harness = ComposerHarness().compose_until(ComposeRequest(Mood(valence, 0)), 160)
    for start in range(0, 160, 32):
        semitones = np.abs(np.diff([pitch for _, pitch in harness.get_melody(start)]))
        assert semitones.min() >= 1 and semitones.max() <= 7 and np.mean(semitones <= 2) >= 0.5


def test_music_correlates_with_requested_mood():
    metrics = measure_control(
        [generate_piece("metacompose", seed, 25, ComposeRequest(mood)) for seed in (1, 2) for mood in NINE_MOODS]
    )
    assert metrics["valence"] >= 0.85 and metrics["arousal"] >= 0.9 and metrics["leak"] <= 0.2


def test_valence_changes_harmony_but_not_theme():
    neutral, positive = (
        ComposerHarness().compose_until(ComposeRequest(Mood(valence, 0), key=Key(0, None)), 32) for valence in (0, 0.8)
    )
    assert neutral.get_contour() == positive.get_contour()
    assert (neutral.bars[0].chords[0], positive.bars[0].chords[0]) == (Chord(0, "sus4"), Chord(0))
    low, high = ([note.pitch for note in harness.notes if note.track != Track.DRUMS] for harness in (neutral, positive))
    assert {pitch % 12 for pitch in high} - {pitch % 12 for pitch in low} == {4, 11}
    assert np.mean(high) > np.mean(low) + 2


def test_mode_small_valence_changes_are_ignored():
    harness = ComposerHarness()
    for bar in range(8):
        harness.compose_until(ComposeRequest(Mood(0.12 + 0.03 * (-1) ** bar, 0)), 4 * bar + 4)
    assert len({bar.key for bar in harness.bars.values()}) == 1


def test_arousal_adds_tracks_and_tempo():
    busy = ComposerHarness().compose_until(HAPPY, 16)
    calm = ComposerHarness().compose_until(SAD, 16)
    assert {note.track for note in busy.notes} == set(DEFAULT_TRACKS) > {note.track for note in calm.notes}
    assert busy.last_passage.bpm > 1.3 * calm.last_passage.bpm
    assert ComposerHarness().compose_until(replace(HAPPY, bpm=77.0), 1).last_passage.bpm == 77
    assert Track.DRUMS not in {
        note.track for note in ComposerHarness().compose_until(replace(HAPPY, style="ambient"), 16).notes
    }


def test_section_cycle_returns_to_theme():
    harness = ComposerHarness().compose_until(HAPPY, 128)
    theme, varied, episode, reprise = (harness.get_melody(start) for start in range(0, 128, 32))
    assert theme == reprise and len({tuple(theme), tuple(varied), tuple(episode)}) == 3
    assert harness.get_melody(0, 8) == harness.get_melody(16, 8)


def test_scene_change_selects_theme_at_phrase_end():
    nearly_happy = ComposeRequest(Mood(0.6, 0.6))
    harness = (
        ComposerHarness()
        .compose_until(HAPPY, 36)
        .compose_until(SAD, 80)
        .compose_until(NEUTRAL, 112)
        .compose_until(nearly_happy, 144)
        .compose_until(SAD, 176)
    )
    assert harness.get_contour(36, 12) == ComposerHarness().compose_until(HAPPY, 48).get_contour(36, 12)
    assert harness.bars[9].key == replace(harness.bars[8].key, minor=True)
    happy, sad, neutral, happy_again, sad_again = (harness.get_contour(start) for start in (0, 48, 80, 112, 144))
    assert happy == happy_again != sad == sad_again != neutral != happy


def test_restart_applies_at_next_bar():
    happy, sad = (replace(request, transition="restart") for request in (HAPPY, SAD))
    harness = ComposerHarness().compose_until(happy, 18).compose_until(sad, 26).compose_until(happy, 44)
    assert harness.bars[5].phrase_end_beat == 36
    assert harness.get_melody(28, 16) == harness.get_melody(0, 16)


def test_variation_keeps_position_unless_restart():
    plain, varied = (
        ComposerHarness().compose_until(HAPPY, 8).compose_until(replace(HAPPY, variation=number), 32)
        for number in (0, 1)
    )
    assert varied.get_melody() != plain.get_melody() and varied.bars[7].chords == plain.bars[7].chords
    assert varied.bars[2].phrase_end_beat == 16
    restarting = replace(HAPPY, transition="restart")
    renewed = ComposerHarness().compose_until(restarting, 8).compose_until(replace(restarting, variation=1), 40)
    assert renewed.bars[2].phrase_end_beat == 24 and renewed.get_contour(8) != plain.get_contour()


def test_section_start_uses_precomputed_composition(monkeypatch):
    runs = []
    evolve = generator.evolve
    monkeypatch.setattr(generator, "evolve", lambda *arguments: runs.append(arguments) or evolve(*arguments))
    harness = ComposerHarness(99)
    for request, barline_beat in ((HAPPY, 32), (SAD, 48)):
        previous_counts = len(harness.compose_until(HAPPY, barline_beat).notes), len(runs)
        harness.rewind(barline_beat).compose_until(request, barline_beat + 1)
        assert len(harness.notes) > previous_counts[0] and len(runs) == previous_counts[1] > 1


@pytest.mark.parametrize("key", [Key(6, False), Key(1, True)])
def test_opening_key_sets_first_bar_and_tonic(key):
    request = replace(NEUTRAL, opening_key=key, primer=load_primer("anthem"))
    harness = ComposerHarness().compose_until(request, 32)
    assert harness.bars[0].key == key and {bar.key.tonic for bar in harness.bars.values()} == {key.tonic}
    pitched = [note for note in harness.get_notes(0, 16) if note.track != Track.DRUMS]
    assert all(MODE_TONES[int(key.minor), (note.pitch - key.tonic) % 12] for note in pitched)
    assert ComposerHarness().compose_until(replace(request, key=Key(3, True)), 1).bars[0].key == Key(3, True)


def test_request_imposes_key_metre_and_chords():
    chords = (Chord(10), Chord(1, "m"))
    harness = ComposerHarness().compose_until(
        replace(HAPPY, key=Key(4, True), metre=Metre(6, 8), constraints=Constraints(chords=chords)), 6
    )
    assert (harness.bars[1].key, harness.bars[1].start_beat, harness.bars[1].chords) == (Key(4, True), 3, chords)
    for note in harness.notes:
        if note.track != Track.DRUMS and (not note.is_melody or note.start_beat % 1.5 == 0):
            assert CHORD_TONES[chords[note.start_beat % 3 >= 1.5].to_index(), note.pitch % 12]


@pytest.mark.parametrize("compose_request", [HAPPY, SAD])
def test_cadence_ends_on_tonic_then_restarts_theme(compose_request):
    harness = ComposerHarness().compose_until(replace(compose_request, end_beat=23.0), 24)
    key = harness.last_passage.bar.key
    pitched = [note for note in harness.last_passage.notes if note.track != Track.DRUMS]
    assert harness.last_passage.final and harness.last_passage.start_beat == 20
    assert harness.bars[4].chords[1] == Chord((key.tonic + 7) % 12)
    assert {(note.pitch - key.tonic) % 12 for note in pitched} == {0, 3 if key.minor else 4, 7}
    assert {note.start_beat + note.beats for note in pitched} == {23}
    assert harness.compose_until(compose_request, 32).get_melody(24, 8) == harness.get_melody(0, 8)


def test_primer_sets_key_metre_tempo_and_chords():
    primer = load_primer("waltz")
    harness = ComposerHarness().compose_until(ComposeRequest(Mood(0.5, 0), primer=primer, guidance=0.0), 18)
    assert (harness.bars[0].key, harness.bars[0].metre, harness.last_passage.bpm) == (
        primer.key,
        primer.metre,
        primer.bpm,
    )
    roots = primer.score.compute_chroma(2, Part.BASS).argmax(1)[:12:2]
    assert np.mean([bar.chords[0].root for bar in harness.bars.values()] == roots) > 0.6


@pytest.mark.parametrize("compose_request", [HAPPY, SAD])
def test_theme_saved_as_primer_keeps_melody(compose_request):
    harness = ComposerHarness().compose_until(compose_request, 32)
    primer = load_primer(save_primer(harness.notes, Metre(), harness.last_passage.bpm, "phrase")[0])
    melody = primer.score.notes[primer.score.notes["part"] == Part.MELODY]
    assert [(step / 12, pitch) for step, pitch in melody[["step", "pitch"]].tolist()] == harness.get_melody()
    continuation = ComposerHarness(name="transformer").compose_until(replace(compose_request, primer=primer), 4)
    assert continuation.notes and continuation.bars[0].key == harness.bars[0].key
