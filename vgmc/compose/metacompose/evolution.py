"""NSFI-2POP: NSGA-II on the feasible melodies, beside an infeasible population that evolves toward feasibility.

The sorting is in numpy, because pymoo is slow to import and DEAP is slow to select.
"""

from dataclasses import dataclass

import numpy as np

from vgmc.compose.metacompose.composition import is_in_chord

_FIFTH = 4  # in scale degrees
_MIN_STEP_FRACTION = 0.5
_MIN_LEAP_FRACTION = 1 / 8  # of the intervals; without it, a melody with no leap would score perfectly
POPULATION_SIZE = 64
GENERATION_COUNT = 60
_MEAN_MUTATION_COUNT = 2.0  # per child
_FEASIBLE_FRACTION = 0.75  # of the children, while neither population is empty
_OBJECTIVE_WEIGHTS = np.array([1.0, 1.0, 5.0])  # a non-chord tone is more audible than an unresolved leap
_OSCILLATION_COST = 4.0


def count_violations(melodies: np.ndarray) -> np.ndarray:
    """Return the number of intervals that violate the paper's constraints, for [melodies, notes] of scale degrees.

    The constraints are: no leap over a fifth, at least half of the intervals seconds, and no repeated note.
    """
    sizes = np.abs(np.diff(melodies))
    missing_step_count = np.ceil(_MIN_STEP_FRACTION * sizes.shape[1]) - (sizes == 1).sum(1)
    return (sizes > _FIFTH).sum(1) + np.maximum(0, missing_step_count) + (sizes == 0).sum(1)


def compute_objectives(melodies: np.ndarray, roots: np.ndarray, chord_start_indices: np.ndarray) -> np.ndarray:
    """Return the paper's three objectives, each from 0 to 1: [melodies, 3]. `roots` is each note's chord.

    They are: leaps are approached and left by a step in the opposite direction; leaps join chord tones; and the first
    note on each chord is a chord tone.
    """
    moves = np.diff(melodies)
    leaps = np.abs(moves) > 1
    fits = is_in_chord(melodies, roots)
    padded_moves = np.zeros((len(moves), moves.shape[1] + 2), int)
    reverse_steps = -np.sign(moves)
    padded_moves[:, 1:-1] = moves
    leap_end_count = 2 * np.maximum(leaps.sum(1), max(1, round(_MIN_LEAP_FRACTION * moves.shape[1])))

    def compute_leap_fraction(is_start_valid: np.ndarray, is_end_valid: np.ndarray) -> np.ndarray:
        return ((leaps & is_start_valid).sum(1) + (leaps & is_end_valid).sum(1)) / leap_end_count

    countered = compute_leap_fraction(padded_moves[:, :-2] == reverse_steps, padded_moves[:, 2:] == reverse_steps)
    return np.column_stack(
        [countered, compute_leap_fraction(fits[:, :-1], fits[:, 1:]), fits[:, chord_start_indices].mean(1)]
    )


def _compute_oscillation(melodies: np.ndarray) -> np.ndarray:
    """Return the fraction of notes that alternate between two pitches, which the objectives do not penalize."""
    returns = melodies[:, 2:] == melodies[:, :-2]
    return (returns[:, 1:] & returns[:, :-1]).sum(1) / melodies.shape[1]


def compute_pareto_ranks(scores: np.ndarray) -> np.ndarray:
    """Return the non-dominated front, from 0, of each row of [individuals, objectives] `scores`. Higher is better."""
    no_worse = np.logical_and.reduce([column[:, None] >= column for column in scores.T])
    dominates = no_worse & ~no_worse.T
    ranks = np.zeros(len(scores), int)
    is_remaining = np.ones(len(scores), bool)
    while is_remaining.any():
        is_remaining = dominates[is_remaining].any(0)
        ranks += is_remaining
    return ranks


def _compute_crowding_distances(scores: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return each individual's crowding distance within its front. It is infinite at a front's ends."""
    distances = np.zeros(len(scores))
    for column in scores.T:
        order = np.lexsort((column, ranks))
        values = column[order]
        front = ranks[order]
        first = np.searchsorted(front, front)
        last = np.searchsorted(front, front, side="right") - 1
        gaps = np.full(len(values), np.inf)
        inner = np.flatnonzero((first < np.arange(len(values))) & (np.arange(len(values)) < last))
        gaps[inner] = (values[inner + 1] - values[inner - 1]) / (values[last] - values[first] + 1e-9)[inner]
        distances[order] += gaps
    return distances


def sort_by_fitness(scores: np.ndarray) -> np.ndarray:
    """Return the row indices of `scores` in NSGA-II's order (Deb et al. 2002), best first."""
    ranks = compute_pareto_ranks(scores)
    return np.lexsort((-_compute_crowding_distances(scores, ranks), ranks))


@dataclass(frozen=True, eq=False, kw_only=True)
class MelodyProblem:
    """The genome encoding. Each note is the sum of two genes, so that a bar can repeat or transpose another."""

    low: np.ndarray  # [genes]
    high: np.ndarray  # the same, inclusive
    terms: np.ndarray  # [2, notes], of indices of genes
    roots: np.ndarray  # [notes]: the chord under each
    chord_start_indices: np.ndarray  # the notes that sound as each half bar begins

    def decode(self, genomes: np.ndarray) -> np.ndarray:
        return genomes[:, self.terms[0]] + genomes[:, self.terms[1]]

    def evaluate(self, genomes: np.ndarray) -> np.ndarray:
        return compute_objectives(self.decode(genomes), self.roots, self.chord_start_indices)

    def sample_genomes(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Sample `count` random walks that mostly continue by step and reflect at the bounds."""
        genomes = rng.integers(self.low, self.high + 1, (count, len(self.low)))
        moves = rng.choice([1, -1, 2, -2], genomes.shape, p=[0.6, 0.2, 0.1, 0.1])
        directions = rng.choice([-1, 1], count)
        for gene in range(1, len(self.low)):
            move = moves[:, gene] * directions
            previous = genomes[:, gene - 1]
            move = np.where((self.low[gene] <= previous + move) & (previous + move <= self.high[gene]), move, -move)
            fits = (self.low[gene] <= previous + move) & (previous + move <= self.high[gene])
            genomes[fits, gene] = (previous + move)[fits]
            directions = np.sign(move)
        return genomes


def evolve(problem: MelodyProblem, rng: np.random.Generator) -> np.ndarray:
    """Return the final feasible population, which is empty if no feasible genome was found."""
    feasible, infeasible = _select_survivors(problem, problem.sample_genomes(POPULATION_SIZE, rng))
    for _ in range(GENERATION_COUNT):
        feasible_count = round(
            POPULATION_SIZE * (_FEASIBLE_FRACTION if len(feasible) and len(infeasible) else min(1, len(feasible)))
        )
        parents = np.hstack(
            [
                _select_parents(feasible, feasible_count, rng),
                _select_parents(infeasible, POPULATION_SIZE - feasible_count, rng),
            ]
        )
        feasible, infeasible = _select_survivors(
            problem, np.vstack([_generate_offspring(problem, parents, rng), feasible, infeasible])
        )
    return feasible


def select_best_genome(problem: MelodyProblem, feasible: np.ndarray) -> np.ndarray:
    """Return the genome in `feasible` with the highest weighted sum of objectives, less an oscillation cost."""
    utilities = problem.evaluate(feasible) @ _OBJECTIVE_WEIGHTS - _OSCILLATION_COST * _compute_oscillation(
        problem.decode(feasible)
    )
    return feasible[utilities.argmax()]


def _select_survivors(problem: MelodyProblem, genomes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Deduplicate `genomes`, and return the feasible and infeasible populations, best first."""
    genomes = genomes[list({genome.tobytes(): row for row, genome in enumerate(genomes)}.values())]
    violation_counts = count_violations(problem.decode(genomes))
    feasible = genomes[violation_counts == 0]
    infeasible = genomes[violation_counts > 0]
    return (
        feasible[sort_by_fitness(problem.evaluate(feasible))[:POPULATION_SIZE]],
        infeasible[np.argsort(violation_counts[violation_counts > 0], kind="stable")[:POPULATION_SIZE]],
    )


def _select_parents(population: np.ndarray, child_count: int, rng: np.random.Generator) -> np.ndarray:
    """Select two parents per child by binary tournament from `population`, sorted best first: [2, children, genes]."""
    return population[rng.integers(max(1, len(population)), size=(2, 2, child_count)).min(0)]


def _generate_offspring(problem: MelodyProblem, parents: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    _, count, gene_count = parents.shape
    crossover_points = np.sort(rng.integers(gene_count + 1, size=(2, count, 1)), axis=0)
    children = np.where(
        (crossover_points[0] <= np.arange(gene_count)) & (np.arange(gene_count) < crossover_points[1]),
        parents[1],
        parents[0],
    )
    # A run of up to three notes moves together, as one note of a stepwise line can seldom move alone.
    mutations = rng.integers(-2, 3, children.shape) * (rng.random(children.shape) < _MEAN_MUTATION_COUNT / gene_count)
    for _ in range(2):
        mutations[:, 1:] = np.where(
            (mutations[:, 1:] == 0) & (rng.random((count, 1)) < 0.4), mutations[:, :-1], mutations[:, 1:]
        )
    return np.clip(children + mutations, problem.low, problem.high)
