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

RESULTS = (
    "trials successes success low high mean_gap gap_low gap_high mean_spent max_spent engine"
).split()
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

    def rows(
        self, tally: Tally, rare: dict[str, Any] | None, more: dict[str, Any]
    ) -> list[dict[str, Any]]:
        """One for each checkpoint. The last is the end of the game, which alone has every column.

        `rare` holds a rare-event estimate's columns, which are checked against the tally.
        """
        found = summarise(tally, self.game, self.epsilon)
        arms = {"top": int(tally["outputs"].argmax())}
        if self.game.prior is None:
            arms = {"best": int(np.argmax(np.asarray(self.game.bandit.centred_means)))} | arms
        row = self.columns | {name: getattr(found, name) for name in RESULTS + STOPS}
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
