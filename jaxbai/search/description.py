"""What an attack of any kind does, in words."""

from typing import Any

import numpy as np
from jaxtyping import Float

from jaxbai.adversaries.mixing import Mixing
from jaxbai.adversaries.rule import Rule, RuleByStep
from jaxbai.adversaries.split import Split
from jaxbai.adversaries.ties import DecideTies
from jaxbai.bandits.prior import Arms, Prior
from jaxbai.search.mixing.description import describe_table
from jaxbai.search.naming import MOST_NAMES, arm_at, arm_label, phase_lines

_NOTABLE_WEIGHT, _MOST_REASONS = 0.7, 2


def describe(
    attack: Any,
    spent: Float[np.ndarray, " phases"],
    sizes: tuple[int, ...],
    bandit: Arms,
    part: str = "phase",
) -> str:
    """`spent` and `sizes` are the mean spend and the active arms in each phase or batch."""
    if isinstance(attack, DecideTies):
        ties = f"Tiny shifts on every step make {_losers(attack, bandit)} lose every tie."
        return f"{describe(attack.attack, spent, sizes, bandit, part)}\n{ties}"
    if isinstance(attack, Mixing):
        lines = describe_table(attack, spent, sizes, bandit, part)
    elif isinstance(attack, Split):
        lines = ["It splits the budget exactly, and flips each arm's first rewards."]
        lines += phase_lines(spent, lambda phase: _allowances(attack, phase, bandit), part)
    else:
        own = f"It is your own {type(attack).__name__}."
        lines = _rule_lines(attack, bandit, part) if isinstance(attack, Rule) else [own]
        lines += phase_lines(spent, lambda phase: "", part)
    if (size := getattr(attack, "largest_shift", None)) is not None and size < 1:
        lines.append(f"No shift is larger than {float(size):.2g}.")
    return "\n".join(lines)


def readiness(rule: Rule) -> dict[str, float]:
    """How much each condition moves a rule toward acting, the strongest first."""
    first_head = np.asarray(rule.weights)[0] * rule.ACTS
    weights = zip(rule.FEATURES.values(), first_head.tolist(), strict=True)
    return dict(sorted(((text, w) for text, w in weights if text), key=lambda item: -abs(item[1])))


def _losers(attack: Any, bandit: Arms) -> str:
    if attack.losers >= bandit.arms and attack.target is not None:
        return f"every arm but {arm_label(bandit, int(attack.target))}"
    if getattr(attack, "within", None):
        return f"the arms within {float(attack.within):.3g} of the best"
    if attack.losers > 1:
        return f"the {int(attack.losers):,} best arms"
    if isinstance(bandit, Prior):
        return "the best arm"
    return f"the best arm ({arm_label(bandit, int(np.argmax(np.asarray(bandit.centred_means))))})"


def _allowances(attack: Split, phase: int, bandit: Arms) -> str:
    row = np.asarray(attack.flips)[min(phase, len(attack.flips) - 1)]
    parts = [
        f"{'raises' if row[rank] > 0 else 'lowers'} {arm_at(bandit, rank)} by {abs(row[rank]):,}"
        for rank in np.flatnonzero(row).tolist()
    ]
    parts = parts if len(parts) <= MOST_NAMES else [*parts[:2], "...", parts[-1]]
    return f" As far as the budget goes, it {', '.join(parts)}." if parts else ""


def _rule_lines(rule: Rule, bandit: Arms, part: str) -> list[str]:
    rival = "the others" if rule.target < 0 else arm_label(bandit, int(rule.target))
    moves = {"down": f"lowers {_losers(rule, bandit)}", "up": f"raises {rival}"}
    doing = moves[rule.only] if rule.only else " and ".join(moves.values())
    if isinstance(rule, RuleByStep):
        lines = [f"It reacts at every step, and {doing} where that is likely enough to be seen."]
    elif getattr(rule, "is_blind", False):
        lines = [f"It ignores the results, and {doing} by what the true means call for."]
    else:
        lines = [
            f"It reacts to the scores {len(rule.segment_weights)} times a {part}. As late as it "
            f"can, it {doing} by just enough to change which arms go on."
        ]
    lines.append(
        "Its victim is whichever arm it most needs to lower, and its rival the one to raise."
    )
    for sign, verb in ((1, "acts more readily"), (-1, "holds back")):
        reasons = [text for text, w in readiness(rule).items() if sign * w > _NOTABLE_WEIGHT]
        lines += [f"It {verb} when {', and when '.join(reasons[:_MOST_REASONS])}."] * bool(reasons)
    return lines
