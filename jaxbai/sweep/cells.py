"""A cell of a grid, and its row of the table."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxbai.engine.game import Game
from jaxbai.estimation.result import STOPS, summarise
from jaxbai.estimation.tally import Tally
from jaxbai.guarantee.certificate import certificate_of, obstacle
from jaxbai.rare.doubts import of_plain_trials

RESULTS = "trials successes success low high mean_gap mean_spent max_spent engine".split()
CERTIFIED = ["certified_success", "certified_log10_failure"]


@dataclass(frozen=True)
class Cell:
    """One game. In its row `columns` come before the results, and `facts` after.

    `name` identifies it in a stored folder. With `search`, the game's attack is a placeholder
    for the one that a search with those options finds. With `rare_trials`, failure is also
    measured by importance sampling. With `certify`, its row also has the `guarantee`.
    """

    game: Game
    columns: dict[str, Any]
    epsilon: float = 0.0
    name: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    labels: tuple[str, ...] | None = None
    search: dict[str, Any] | None = None
    rare_trials: int = 0
    certify: bool = False

    def guarantee(self) -> dict[str, float]:
        """The columns of the proved bound, which are NaN for a game that has none."""
        if obstacle(self.game):
            return dict.fromkeys(CERTIFIED, math.nan)
        search = self.search or {}
        limits = search.get("only"), search.get("flips_only", False)
        proved = certificate_of(self.game, self.epsilon, *limits)
        return dict(zip(CERTIFIED, (proved.success, proved.log10_failure), strict=True))

    def row(self, tally: Tally, rare: dict[str, Any] | None = None) -> dict[str, Any]:
        """`rare` holds a rare-event estimate's columns, which are checked against the tally."""
        found = summarise(tally, self.game, self.epsilon)
        best, top = (
            int(np.argmax(np.asarray(self.game.bandit.means))),
            int(tally["outputs"].argmax()),
        )
        arms: dict[str, Any] = {"best_arm": best, "top_arm": top}
        if self.labels is not None:
            arms |= {"best_label": self.labels[best], "top_label": self.labels[top]}
        row = (
            self.columns
            | {name: getattr(found, name) for name in RESULTS + STOPS}
            | arms
            | self.facts
        )
        if rare and (doubt := of_plain_trials(rare["failure_low"], rare["failure_high"], found)):
            rare = rare | {"trusted": False, "doubts": " ".join([rare["doubts"], *doubt]).strip()}
        return row | (rare or {})
