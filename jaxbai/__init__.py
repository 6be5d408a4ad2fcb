"""Best-arm identification when an adversary corrupts the rewards.

A game has a bandit, a learner, an attack, a horizon of T steps and a corruption budget C:

    >>> import jax, jaxbai as jb
    >>> key, game = jax.random.key(0), dict(horizon=200, budget=10)
    >>> bandit, learner = jb.Bernoulli([0.6, 0.4]), jb.PSS()
    >>> round(jb.estimate(key, bandit, learner, jb.NoAttack(), **game).success, 2)
    0.98

Find the attack that hurts the learner most, and prove that none is worse:

    >>> round(jb.search_attack(key, bandit, learner, **game).estimate.success, 2)
    0.84
    >>> print(jb.certify(bandit, learner, **game))
    failure at most 0.1566, which an adversary attains

Where to look next, with `help(jaxbai.NAME)`::

    Bandits      Bernoulli, three_level, Ratings, Beta, Gaussian, Custom, Prior, load_bandit
    Learners     Tempered, Funnel, Phased, PSS, SH, SR, UP, CR, P1, UCBE, UGapEb, Thompson,
                 TopTwo, Race, Stopping, or subclass Batched or Learner
    Attacks      NoAttack, Coupling, Inflate, Mixing, Split and others, or subclass Adversary
    Simulating   estimate, compare, estimate_rare, run_sweep, and the pure simulate and run_trial
    Attacking    search_attack, critical_budget, attack_value, Trainable, Environment
    Defending    design_learner, certify, required_horizon
    For real     Experiment, verdict
    Modules      theory for the paper's bounds, and plots for figures

`jaxbai --help` lists the commands. Bad input raises `InputError`.
"""

import lazy_loader

from jaxbai import collector

__version__ = "0.4.0.dev0"

# The names in `__init__.pyi` load on first use, so that `jaxbai --help` needn't import JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__getattr__ = collector.collector_paused()(__getattr__)
