"""Generates a composition from a seed: a draft, then an evolved melody. Results are cached, for precomputation."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from vgmc.compose.metacompose.archive import compute_novelty
from vgmc.compose.metacompose.composition import (
    BAR_COUNT,
    DOMINANT,
    MEDIANT,
    SUBDOMINANT,
    SUBMEDIANT,
    SUPERTONIC,
    TONIC,
    Accompaniment,
    Composition,
    sample_progression,
)
from vgmc.compose.metacompose.evolution import MelodyProblem, evolve, select_best_genome
from vgmc.compose.metacompose.rhythm import (
    SIXTEENTH,
    Rhythm,
    add_ornaments,
    end_with_long_note,
    round_second_chord_step,
    sample_motif,
)
from vgmc.score.harmony import MODE_TONES, compute_chord_fits
from vgmc.score.notes import Metre
from vgmc.score.primer import Primer
from vgmc.score.quantized import Part

Seed = tuple[int, ...]
MAX_DEVIATION = 2
_MAX_VARIATION_DEVIATION = 1  # scale degrees from the draft's contour
_CANDIDATE_COUNT = 4
# Two phrases, of which the second starts as the first did. Bars `y` and `z` close them.
_FORMS = ("abayabcz", "aabyaacz", "abcyabcz", "abbyabaz")
_CLOSING_LETTERS = "yz"
# The scale degree about which the melody moves as each bar begins. The last is where a theme ends, on its tonic.
_CONTOURS = (
    (2, 4, 5, 3, 2, 4, 4, 0),
    (4, 3, 6, 4, 4, 3, 6, 7),
    (5, 3, 3, 1, 5, 3, 5, 0),
    (0, 3, 4, 4, 0, 3, 6, 7),
    (7, 5, 6, 4, 7, 5, 3, 0),
    (4, 6, 3, 2, 4, 6, 8, 7),
)
_CHORD_SPLIT_PROBABILITY = 0.4  # that bar 3 has two chords


@lru_cache(maxsize=32)
def generate_composition(
    seed: Seed,
    metre: Metre,
    known: tuple[Composition, ...] = (),
    is_theme: bool = True,
    temperature: float = 1.0,
    primer: Primer | None = None,
) -> Composition:
    """Return a composition on `primer`, or else on the candidate draft that is most novel relative to `known`."""
    rng = np.random.default_rng(seed)

    def create_draft() -> Composition:
        if primer:
            return _build_primed_draft(primer, metre, temperature, rng)
        candidates = [sample_draft(metre, is_theme, temperature, rng) for _ in range(_CANDIDATE_COUNT)]
        return max(candidates, key=lambda candidate: compute_novelty(candidate, known))

    return _evolve_melody(create_draft, MAX_DEVIATION, rng)


@lru_cache(maxsize=32)
def generate_variation(seed: Seed, original: Composition) -> Composition:
    rng = np.random.default_rng(seed)
    return _evolve_melody(lambda: _vary_draft(original, rng), _MAX_VARIATION_DEVIATION, rng)


def build_problem(draft: Composition, max_deviation: int) -> MelodyProblem:
    """Encode the melody of `draft` as genes. A bar that repeats a motif has one gene, which transposes it."""
    contour = np.array(draft.melody)
    metre = draft.metre
    motifs = list(zip(draft.form, draft.rhythms, strict=True))
    bounds = [(0, 0)]
    terms = np.zeros((2, len(contour)), int)  # gene 0 adds nothing
    for bar, motif in enumerate(motifs):
        notes = draft.get_note_slice(bar)
        source_bar = motifs.index(motif)
        antecedent_bar = bar - BAR_COUNT // 2
        if antecedent_bar >= 0 and (motif, draft.chords[bar]) == (motifs[antecedent_bar], draft.chords[antecedent_bar]):
            terms[:, notes] = terms[:, draft.get_note_slice(antecedent_bar)]
        elif source_bar < bar:
            shift = round(np.mean(contour[notes] - contour[draft.get_note_slice(source_bar)]))
            terms[0, notes] = terms[0, draft.get_note_slice(source_bar)]
            terms[1, notes] = len(bounds)
            bounds.append((shift - max_deviation, shift + max_deviation))
        else:
            deviation = max_deviation if bar < BAR_COUNT - 1 else 0  # the last note is the cadence
            terms[0, notes] = len(bounds) + np.arange(len(draft.rhythms[bar]))
            bounds += [(degree - deviation, degree + deviation) for degree in contour[notes]]
    half_bar_steps = (np.arange(BAR_COUNT)[:, None] * metre.steps + [0, round_second_chord_step(metre)]).ravel()
    roots = np.ravel(draft.chords)[np.searchsorted(half_bar_steps, draft.onsets, side="right") - 1]
    chord_start_indices = np.unique(np.searchsorted(draft.onsets, half_bar_steps, side="right") - 1)
    low, high = np.array(bounds).T
    return MelodyProblem(low=low, high=high, terms=terms, roots=roots, chord_start_indices=chord_start_indices)


def _evolve_melody(
    create_draft: Callable[[], Composition], max_deviation: int, rng: np.random.Generator
) -> Composition:
    """Evolve a feasible melody. If a draft yields none, retry with a new draft and MAX_DEVIATION."""
    while True:
        draft = create_draft()
        problem = build_problem(draft, max_deviation)
        feasible = evolve(problem, rng)
        if len(feasible):
            return replace(draft, melody=tuple(problem.decode(select_best_genome(problem, feasible)[None])[0].tolist()))
        max_deviation = MAX_DEVIATION


def sample_draft(metre: Metre, is_theme: bool, temperature: float, rng: np.random.Generator) -> Composition:
    """Sample a draft, whose melody is only a contour.

    A theme starts and ends on the tonic; an episode starts elsewhere and ends on the dominant.
    """
    first = TONIC if is_theme else int(rng.choice([SUBDOMINANT, SUBMEDIANT, SUPERTONIC]))
    middle = DOMINANT if is_theme else int(rng.choice([TONIC, MEDIANT]))
    antecedent = sample_progression(
        first, middle, 4 if rng.random() < _CHORD_SPLIT_PROBABILITY else 3, temperature, rng
    )
    approach = sample_progression(antecedent[1], DOMINANT, 2, temperature, rng)[1]
    opening = [(root, root) for root in antecedent[:2]]
    ending = [(approach, DOMINANT), (TONIC, TONIC)] if is_theme else [(approach, approach), (DOMINANT, DOMINANT)]
    chords = (*opening, (antecedent[2], antecedent[-2]), (middle, middle), *opening, *ending)
    return _build_draft(metre, chords, _sample_motifs(metre, temperature, rng), is_theme, rng)


def _build_primed_draft(primer: Primer, metre: Metre, temperature: float, rng: np.random.Generator) -> Composition:
    """Return a theme on the chords of `primer` that opens with the rhythm of its melody."""
    score = primer.score
    scale = (np.flatnonzero(MODE_TONES[int(bool(primer.key.minor))]) + primer.key.tonic) % 12
    half_bar_chroma = score.compute_chroma(2) + score.compute_chroma(2, Part.BASS)
    roots = np.maximum(
        compute_chord_fits(half_bar_chroma)[:, scale], compute_chord_fits(half_bar_chroma)[:, scale + 12]
    ).argmax(1)
    bars = [(int(first), int(second)) for first, second in np.resize(roots, (BAR_COUNT - 1, 2))]
    chords = (*bars[:-1], (bars[-1][0], DOMINANT), (TONIC, TONIC))
    motifs = _sample_motifs(metre, temperature, rng)
    opening = score.slice_bars(0, 1).notes
    steps = {step for step in opening["step"][opening["part"] == Part.MELODY].tolist() if step % SIXTEENTH == 0}
    if len(steps) > 1 and score.metres[0] == metre:
        motifs["a"] = tuple(sorted({0, *steps}))
    return _build_draft(metre, chords, motifs, True, rng)


def _vary_draft(original: Composition, rng: np.random.Generator) -> Composition:
    """Return the chords and contour of `original`, with passing notes and another accompaniment."""
    pairs = list(zip(original.form, original.rhythms, strict=True))
    varied_rhythms = {
        (letter, onsets): onsets if letter in _CLOSING_LETTERS else add_ornaments(onsets, original.metre, rng)
        for letter, onsets in dict.fromkeys(pairs)
    }
    draft = replace(
        original, rhythms=tuple(varied_rhythms[pair] for pair in pairs), accompaniment=Accompaniment.sample(rng)
    )
    return _interpolate_melody(draft, original.onsets, np.array(original.melody))


def _sample_motifs(metre: Metre, temperature: float, rng: np.random.Generator) -> dict[str, Rhythm]:
    motifs = {letter: sample_motif(metre, temperature, rng) for letter in "abc"}
    if rng.random() < 0.6:  # a caesura in mid-phrase
        motifs["b"] = end_with_long_note(motifs["b"], metre)
    return motifs


def _build_draft(
    metre: Metre,
    chords: tuple[tuple[int, int], ...],
    motifs: dict[str, Rhythm],
    is_theme: bool,
    rng: np.random.Generator,
) -> Composition:
    form = _FORMS[rng.integers(len(_FORMS))]
    contour = np.array(_CONTOURS[rng.integers(len(_CONTOURS))])
    motifs = motifs | {"y": end_with_long_note(motifs["c"], metre), "z": (0,)}
    # Add an onset at a mid-bar chord change, since one note may not fit both chords.
    rhythms = tuple(
        motifs[letter] if first == second else tuple(sorted({*motifs[letter], round_second_chord_step(metre)}))
        for letter, (first, second) in zip(form, chords, strict=True)
    )
    if not is_theme:
        contour[-1] = DOMINANT
    draft = Composition(
        metre=metre, form=form, chords=chords, rhythms=rhythms, melody=(), accompaniment=Accompaniment.sample(rng)
    )
    return _interpolate_melody(draft, np.arange(BAR_COUNT) * metre.steps, contour)


def _interpolate_melody(draft: Composition, steps: np.ndarray, degrees: np.ndarray) -> Composition:
    return replace(draft, melody=tuple(np.interp(draft.onsets, steps, degrees).round().astype(int).tolist()))
