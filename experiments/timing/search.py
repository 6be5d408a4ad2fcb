"""The attack search, and the design of a learner."""

from functools import partial

from timing.baselines import numpy_counts, three_level
from timing.clock import in_fresh_process, rates


def default_search() -> None:
    """A default search on `table` with PSS, compilation included, beside 1e7 NumPy trials."""
    search = "jb.search_attack(jax.random.key(0), jb.three_level(32, 0.4, 0.2), jb.PSS(), "
    took = in_fresh_process(search + "horizon=2000, budget=12.5, progress=False)")["seconds"]
    [rate] = rates((partial(numpy_counts, "pss", three_level(32, 0.4, 0.2), 2_000, 12.5), 500_000))
    print(f"search {took:.1f} s, numpy_counts {1e7 / rate:.1f} s, ratio {took * rate / 1e7:.2f}")


def default_design() -> None:
    """A design for the paper's game over a default search for it, compilation included."""
    bandit, game = "jax.random.key(0), jb.three_level(32, 0.4, 0.2)", "horizon=2000, budget=12.5"
    search = in_fresh_process(f"jb.search_attack({bandit}, jb.PSS(), {game})")["seconds"]
    design = in_fresh_process(f"jb.design_learner({bandit}, {game})")["seconds"]
    print(f"design {design:.1f} s, search {search:.1f} s, ratio {design / search:.1f}")
