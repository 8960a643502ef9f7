"""MetaCompose's composition generator: chords, rhythms, evolution and novelty."""

from itertools import pairwise

import numpy as np
import pytest

from tests.support.random_search import EVALUATION_COUNT, search_randomly
from vgmc.compose.metacompose import composition, evolution, generator, rhythm
from vgmc.compose.metacompose.archive import compute_novelty
from vgmc.score.notes import Metre


@pytest.mark.parametrize(
    ("degrees", "expected"),
    [([0, 1, 2, 6, 5], 0), ([0, 1, 2, 7, 6], 1), ([0, 1, 1, 2, 3], 1), ([0, 2, 4, 2, 1], 1), ([0, 5, 5], 3)],
)
def test_count_violations_covers_each_constraint(degrees, expected):
    assert evolution.count_violations(np.array([degrees])).tolist() == [expected]


def test_objectives_are_independent():
    melodies = np.array([[1, 0, 4, 3], [-1, 0, 4, 5], [2, 1, 5, 4], [0, 1, 2, 3]])
    scores = evolution.compute_objectives(melodies, roots=np.zeros(4, int), chord_start_indices=np.array([0]))
    assert scores.tolist() == [[1, 1, 0], [0, 1, 0], [1, 0, 1], [0, 0, 1]]


def test_pareto_ranks_match_dominance():
    scores = np.random.default_rng(0).integers(0, 5, (60, 3))
    ranks = evolution.compute_pareto_ranks(scores)
    for row, rank in zip(scores, ranks, strict=True):
        dominating_ranks = ranks[(scores >= row).all(1) & (scores > row).any(1)]
        assert rank == dominating_ranks.max(initial=-1) + 1


def test_sort_by_fitness_prefers_uncrowded():
    scores = np.array([[0, 10], [1, 9], [2, 8], [7, 3], [10, 0], [0, 0]], float)
    assert evolution.sort_by_fitness(scores).tolist() == [0, 4, 3, 2, 1, 5]


def test_euclidean_slots_are_maximally_even():
    assert rhythm.compute_euclidean_slots(3, 8) == [0, 3, 6]
    for slot_count in range(1, 15):
        for onsets in range(1, slot_count + 1):
            gaps = np.diff([*rhythm.compute_euclidean_slots(onsets, slot_count), slot_count])
            assert len(gaps) == onsets and np.ptp(gaps) <= 1


def test_syncopation_moves_onsets_off_pulse():
    steady, uneven = (rhythm.build_euclidean_rhythm(5 / 8, Metre(), syncopation) for syncopation in (0, 1))
    assert len(steady) == len(uneven) == 5
    assert sum(step % 12 == 0 for step in steady) > sum(step % 12 == 0 for step in uneven)


def test_sample_progression_follows_graph_to_target():
    rng = np.random.default_rng(0)
    walks = {tuple(composition.sample_progression(0, 4, 4, 1.0, rng)) for _ in range(100)}
    assert len(walks) > 20
    assert all(
        walk[::4] == (0, 4) and all(composition.TRANSITION_WEIGHTS[edge] for edge in pairwise(walk)) for walk in walks
    )


def test_evolve_beats_random_search():
    totals = np.zeros((2, 3))
    for seed in range(6):
        rng = np.random.default_rng(seed)
        problem = generator.build_problem(generator.sample_draft(Metre(), True, 1.0, rng), generator.MAX_DEVIATION)
        for row, search in enumerate((evolution.evolve, search_randomly)):
            totals[row] += problem.evaluate(evolution.select_best_genome(problem, search(problem, rng))[None])[0]
    assert (totals[0] > totals[1]).all()


def test_evolve_matches_random_search_budget(monkeypatch):
    rng = np.random.default_rng(0)
    batches = []
    generate_offspring = evolution._generate_offspring
    monkeypatch.setattr(
        evolution,
        "_generate_offspring",
        lambda *arguments: batches.append(generate_offspring(*arguments)) or batches[-1],
    )
    evolution.evolve(generator.build_problem(generator.sample_draft(Metre(), True, 1.0, rng), 2), rng)
    assert evolution.POPULATION_SIZE + sum(map(len, batches)) == EVALUATION_COUNT


def test_evolve_from_infeasible_population_finds_feasible():
    notes = np.arange(1, 41)
    bounds = np.array([0, *[9] * 40])
    problem = evolution.MelodyProblem(
        low=0 * bounds,
        high=bounds,
        terms=np.array([notes[::-1] * 7 % 40 + 1, 0 * notes]),
        roots=0 * notes,
        chord_start_indices=notes - 1,
    )
    assert not len(search_randomly(problem, np.random.default_rng(0)))
    melodies = problem.decode(evolution.evolve(problem, np.random.default_rng(0)))
    assert len(melodies) and not evolution.count_violations(melodies).any()


@pytest.mark.parametrize("metre", ["1/4", "5/16", "3/8", "7/4", "12/8"])
def test_variation_keeps_chords_and_contour(metre):
    theme = generator.generate_composition((1,), Metre.parse(metre))
    varied = generator.generate_variation((1,), theme)
    assert not evolution.count_violations(np.array([theme.melody])) and not evolution.count_violations(
        np.array([varied.melody])
    )
    assert varied.chords == theme.chords and varied.rhythms != theme.rhythms
    assert np.abs(np.interp(varied.onsets, theme.onsets, theme.melody) - varied.melody).mean() < 1.2


def test_novelty_orders_copy_variation_new():
    theme, other = (generator.generate_composition((seed,), Metre()) for seed in (1, 2))
    ranks = [
        compute_novelty(candidate, [theme]) for candidate in (theme, generator.generate_variation((1,), theme), other)
    ]
    assert 0 == ranks[0] < ranks[1] < ranks[2] <= 1


def test_generate_composition_avoids_known():
    first = generator.generate_composition((3,), Metre())
    assert compute_novelty(generator.generate_composition((3,), Metre(), (first,)), [first]) > 0.3
