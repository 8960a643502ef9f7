"""The baseline for MetaCompose's evolution."""

from vgmc.compose.metacompose import evolution

EVALUATION_COUNT = evolution.POPULATION_SIZE * (evolution.GENERATION_COUNT + 1)


def search_randomly(problem, rng):
    """Return the feasible genomes among as many random ones as evolution evaluates."""
    genomes = problem.sample_genomes(EVALUATION_COUNT, rng)
    return genomes[evolution.count_violations(problem.decode(genomes)) == 0]
