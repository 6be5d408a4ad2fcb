"""From a spec to its cells."""

import json
import math
import warnings
from collections.abc import Iterator
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np

from jaxbai import theory
from jaxbai.adversaries.base import Adversary
from jaxbai.adversaries.constant import NoAttack
from jaxbai.adversaries.seeing import expects_pulls
from jaxbai.bandits.prior import Arms, Prior
from jaxbai.bandits.tolerance import checked_epsilon
from jaxbai.catalogue.names import attack_named, search_options
from jaxbai.engine.game import make_game
from jaxbai.engine.rules import Rules
from jaxbai.errors import InputError, InputWarning
from jaxbai.learners.base import Learner
from jaxbai.learners.pss import PSS
from jaxbai.learners.sh import SH
from jaxbai.rare.estimator import check_applies
from jaxbai.sampling.bits import seed_key
from jaxbai.search.worst_attack import searcher_for
from jaxbai.sweep.cells import Cell
from jaxbai.sweep.spec import Spec

_MOST_RARE_TRIALS = 100_000  # enough for about 1%


def grid_cells(spec: Spec) -> list[Cell]:
    cells: list[Cell] = []
    for bandit, learner, attack in product(spec.bandits, spec.learners, spec.attacks):
        try:
            cells += _cells(spec, bandit, learner, attack)
        except InputError as error:
            raise InputError(f"{bandit}, {learner}, {attack}: {error}") from None
    return cells


def _cells(spec: Spec, bandit_name: str, learner_name: str, attack_name: str) -> Iterator[Cell]:
    bandit, learner = spec.bandits[bandit_name], spec.learners[learner_name]
    rules = Rules(*(spec.rules[name] for name in ("engine", "cost", "sees_pull")))
    epsilon = checked_epsilon(spec.rules["epsilon"], bandit)
    search = search_options(attack_name)
    attack: Adversary = NoAttack()
    if search is None:
        attack = spec.attacks[attack_name] or attack_named(
            attack_name, bandit, learner, spec.folder
        )
    if expects_pulls(attack) and not rules.sees_pull:
        message = f"{attack_name} was searched with sees_pull, and this sweep replays it blind."
        warnings.warn(f"{message} Set sees_pull = true, unless you mean that.", InputWarning, 2)
    rare_trials = min(spec.trials, _MOST_RARE_TRIALS) if spec.rare else 0
    names = {"bandit": bandit_name, "learner": learner_name, "attack": attack_name}
    for horizon in spec.horizons[bandit_name]:
        game = make_game(bandit, learner, attack, horizon=horizon, budget=0, rules=rules)
        if search is not None:
            searcher_for(seed_key(0), game, epsilon=epsilon, **search)  # refuses bad options now
        if rare_trials:
            check_applies(
                game, rare_trials, epsilon, adaptive=bool(search and search.get("adaptive"))
            )
        if spec.checkpoints:
            earlier = (time for time in spec.checkpoints if time < horizon)
            game = game.with_checkpoints([*earlier, int(horizon)])
        facts = {
            "arms": bandit.arms,
            "u": float(learner.u) if isinstance(learner, PSS) else math.nan,
        }
        facts |= spec.rules | {"epsilon": float(epsilon)}
        facts |= _theorem_budgets(bandit, learner, int(horizon), rules.sees_pull)
        del facts["engine"]
        for amount in spec.amounts[bandit_name]:
            budget: Fraction = amount * horizon if spec.spending == "cps" else amount
            place = {
                "horizon": int(horizon),
                "budget": float(budget),
                "cps": float(budget / horizon),
            }
            name = json.dumps([*names.values(), int(horizon), str(budget)])
            yield Cell(
                game.with_budget(budget),
                names | place,
                epsilon,
                name,
                facts,
                bandit.labels,
                search,
                rare_trials,
                spec.certify,
            )


def _theorem_budgets(
    bandit: Arms, learner: Learner, horizon: int, sees_pull: bool
) -> dict[str, Any]:
    """Theorem 4.1's safe budget, and those of Theorems 4.2 and 4.3 as λ falls to 0."""
    budgets = dict.fromkeys(("theorem_4_1", "theorem_4_2", "theorem_4_3"), math.nan)
    if bandit.arms > 1 and not isinstance(bandit, Prior) and bandit.bounded:
        second, best = np.partition(np.asarray(bandit.means), -2)[-2:].tolist()
        budgets["theorem_4_2"] = any_learner = 2 * (best - second) * horizon
        if learner == SH():
            budgets["theorem_4_3"] = any_learner / (bandit.arms * math.log2(bandit.arms))
        if isinstance(learner, PSS) and (u := learner.guaranteed_rate) and not sees_pull:
            budgets["theorem_4_1"] = theory.pss_safe_budget(bandit, horizon, u)  # type: ignore[arg-type]
    return {name: float(f"{budget:.6g}") for name, budget in budgets.items()}
