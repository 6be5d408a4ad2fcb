"""From a spec to its cells, and from a cell to its rows of the table."""

import json
import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np

from jaxbai import theory
from jaxbai.adversaries.base import Adversary
from jaxbai.adversaries.simple import NoAttack
from jaxbai.adversaries.strategy import expects_pulls
from jaxbai.bandits.prior import Arms, Prior
from jaxbai.catalogue.names import attack_named, search_options
from jaxbai.engine.simulation import Simulation, make_game
from jaxbai.errors import InputError, InputWarning
from jaxbai.estimation.measures import Tally
from jaxbai.estimation.result import REGRET, STOPS, summarise
from jaxbai.goals import Failure, Goal, checked_top, goal_for
from jaxbai.guarantee.certificate import Guarantor, best_certificate, obstacle
from jaxbai.inputs import checks
from jaxbai.learners.base import Learner
from jaxbai.learners.in_blocks import SH
from jaxbai.learners.pss import PSS
from jaxbai.rare.doubts import of_plain_trials
from jaxbai.rare.estimator import check_applies
from jaxbai.search.worst_attack import searcher_for
from jaxbai.streams import seed_key
from jaxbai.sweep.spec import Spec

RESULTS = (
    "trials successes success low high mean_gap gap_low gap_high mean_spent max_spent engine"
).split()
TEXT_COLUMNS = ("bandit", "learner", "attack", "best_label", "top_label", "doubts")
CERTIFIED = ["certified_success", "certified_log10_failure", "certified_confidence"]
_MOST_SHARED = 16  # Each guarantor may hold some tens of megabytes of trials.


@dataclass(frozen=True)
class Cell:
    """One game. In its row `columns` come before the results, and `facts` after.

    `name` identifies it in a stored folder. With `search`, the game's attack is a placeholder
    until a search with those options has `found` one. With `rare_trials`, failure is also
    measured by importance sampling. With `certify`, its row also has the `guarantee`.
    """

    game: Simulation
    columns: dict[str, Any]
    goal: Goal = field(default_factory=Failure)
    name: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    labels: tuple[str, ...] | None = None
    search: dict[str, Any] | None = None
    found: Adversary | None = None
    rare_trials: int = 0
    certify: bool = False

    def guarantee(self, shared: dict[Any, Guarantor]) -> dict[str, float]:
        """The guarantee's columns, which are NaN for a game that has none.

        Cells that differ only in their attack or budget share their work through `shared`.
        """
        threat, own = self.game.threat, ("attack", "budget", "cps")
        place = (value for name, value in self.columns.items() if name not in own)
        key = *place, threat.only, threat.flips_only, threat.sees_pull, self.goal.epsilon
        if key not in shared and len(shared) == _MOST_SHARED:
            del shared[next(iter(shared))]
        guarantor = None
        if not obstacle(self.game):
            guarantor = shared.setdefault(key, Guarantor(self.game, self.goal))
        if isinstance(proved := best_certificate(self.game, self.goal, guarantor), str):
            return dict.fromkeys(CERTIFIED, math.nan)
        figures = proved.success, proved.log10_failure, proved.confidence
        return dict(zip(CERTIFIED, figures, strict=True))

    def rows(
        self, tally: Tally, rare: dict[str, Any] | None, more: dict[str, Any]
    ) -> list[dict[str, Any]]:
        """One for each checkpoint. The last is the end of the game, which alone has every column.

        `rare` holds a rare-event estimate's columns, which are checked against the tally.
        """
        found = summarise(tally, self.game, self.goal)
        arms = {"top": int(found.arm_counts.argmax())}
        if self.game.prior is None:
            arms = {"best": int(np.argmax(np.asarray(self.game.bandit.centred_means)))} | arms
        row = self.columns | {name: getattr(found, name) for name in RESULTS + STOPS}
        if found.arm_pulls is not None:
            row |= {name: getattr(found, name) for name in REGRET}
            row["arm_pulls"] = json.dumps([float(f"{x:.8g}") for x in found.arm_pulls])
        row |= {f"{kind}_arm": arm for kind, arm in arms.items()}
        if self.labels is not None:
            row |= {f"{kind}_label": self.labels[arm] for kind, arm in arms.items()}
        if rare and (doubt := of_plain_trials(rare["failure_low"], rare["failure_high"], found)):
            rare = rare | {"trusted": False, "doubts": " ".join([rare["doubts"], *doubt]).strip()}
        row |= self.facts | (rare or {}) | more
        if found.checkpoints is None:
            return [row]
        by_time = {name: each.tolist() for name, each in found.checkpoints.columns().items()}
        *earlier, last = (
            dict(zip(by_time, x, strict=True)) for x in zip(*by_time.values(), strict=True)
        )
        shared = self.columns | {name: row[name] for name in ("trials", "engine")} | self.facts
        return [*(self.columns | each | shared for each in earlier), self.columns | last | row]


_THEOREMS = "theorem_4_1", "theorem_4_2", "theorem_4_3"  # All are about one best arm.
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
    rules = {name: spec.rules[name] for name in ("engine", "cost", "sees_pull", "top")}
    search = search_options(attack_name)
    aim = {name: search.pop(name) for name in ("objective", "target")} if search else {}
    goal = goal_for(
        bandit, spec.rules["epsilon"], top=checked_top(rules["top"], bandit.arms), **aim
    )
    rules["regret"] = checks.flag("regret", spec.rules["regret"]) or goal.reads_pulls
    attack: Adversary = NoAttack()
    if search is not None:
        rules |= {name: search.pop(name) for name in ("only", "flips_only")}
        search["effort"] = spec.effort
    else:
        attack = spec.attacks[attack_name] or attack_named(
            attack_name, bandit, learner, spec.folder, goal.top
        )
    if expects_pulls(attack) and not rules["sees_pull"]:
        message = f"{attack_name} was searched with sees_pull, and this sweep replays it blind."
        warnings.warn(f"{message} Set sees_pull = true, unless you mean that.", InputWarning, 2)
    rare_trials = min(spec.trials, _MOST_RARE_TRIALS) if spec.rare else 0
    names = {"bandit": bandit_name, "learner": learner_name, "attack": attack_name}
    for horizon in spec.horizons[bandit_name]:
        game = make_game(bandit, learner, attack, horizon=horizon, budget=0, **rules)
        if search is not None:
            searcher_for(seed_key(0), game, goal, **search)  # refuses bad options now
        if rare_trials:
            check_applies(game, rare_trials, goal, adaptive=bool(search and search.get("adaptive")))
        if spec.checkpoints:
            earlier = (time for time in spec.checkpoints if time < horizon)
            game = game.with_checkpoints([*earlier, int(horizon)])
        facts = {
            "arms": bandit.arms,
            "u": float(learner.u) if isinstance(learner, PSS) else math.nan,
        }
        facts |= spec.rules | {"epsilon": float(goal.epsilon)}
        facts |= _theorem_budgets(bandit, learner, int(horizon), rules["sees_pull"])
        del facts["engine"], facts["regret"], facts["top"]
        if goal.top > 1:
            facts |= {"top": goal.top} | dict.fromkeys(_THEOREMS, math.nan)
        for amount in spec.amounts[bandit_name]:
            budget: Fraction = amount * horizon if spec.spending == "cps" else amount
            place = {
                "horizon": int(horizon),
                "budget": float(budget),
                "cps": float(budget / horizon),
            }
            name = json.dumps([*names.values(), int(horizon), str(budget)])
            yield Cell(
                game=game.with_budget(budget),
                columns=names | place,
                goal=goal,
                name=name,
                facts=facts,
                labels=bandit.labels,
                search=search,
                rare_trials=rare_trials,
                certify=spec.certify,
            )


def _theorem_budgets(
    bandit: Arms, learner: Learner, horizon: int, sees_pull: bool
) -> dict[str, Any]:
    """Theorem 4.1's safe budget, and those of Theorems 4.2 and 4.3 as λ falls to 0."""
    budgets = dict.fromkeys(_THEOREMS, math.nan)
    if bandit.arms > 1 and not isinstance(bandit, Prior) and bandit.bounded:
        second, best = np.partition(np.asarray(bandit.means), -2)[-2:].tolist()
        budgets["theorem_4_2"] = any_learner = 2 * (best - second) * horizon
        if learner == SH():
            budgets["theorem_4_3"] = any_learner / (bandit.arms * math.log2(bandit.arms))
        if isinstance(learner, PSS) and (u := learner.guaranteed_rate) and not sees_pull:
            budgets["theorem_4_1"] = theory.pss_safe_budget(bandit, horizon, u)  # type: ignore[arg-type]
    return {name: float(f"{budget:.6g}") for name, budget in budgets.items()}
