"""The flags that several commands share."""

from argparse import Action, ArgumentParser
from collections.abc import Callable
from functools import partial
from typing import Any

from jaxbai.inputs import typed

LEARNERS = (
    "pss, pss:u=3, funnel, phased:keep=8+2,shares=1+1+2, sh, up, sr, ucbe, ugapeb, cr, p1, "
    "thompson, thompson:batches=6, toptwo or my_module.MyLearner"
)


def add_attack(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--attack",
        default="none",
        metavar="A",
        help="none (default), coupling, zeros, ones, drag, promote:target=2, inflate:target=2, "
        "contamination, FILE.json or my_module.MyAdversary",
    )
    add_number(parser, "--budget", "C", "the corruption budget (default: 0)", default=0)


def add_number(parser: Any, flag: str, symbol: str, summary: str, **options: Any) -> None:
    parser.add_argument(
        flag, action=Parsed, const=typed.number, metavar=symbol, help=summary, **options
    )


def add_game(parser: ArgumentParser) -> None:
    add_bandit(parser)
    parser.add_argument("--learner", default="pss", metavar="L", help=f"{LEARNERS} (default: pss)")
    add_horizon(parser)
    add_rules(parser)


def budget_or_clicks(
    parser: ArgumentParser, parse: Callable[..., Any] = typed.number, required: bool = True
) -> Any:
    """A group for the flag --budget, which --fake-clicks may replace."""
    group = parser.add_mutually_exclusive_group(required=required)
    group.add_argument(
        "--fake-clicks",
        action=Parsed,
        const=parse,
        metavar="N",
        help="the adversary may add this many 1s to pulls that happen; "
        "short for --budget N --sees-pull --only up --flips-only",
    )
    return group


def add_bandit(parser: ArgumentParser, several: bool = False) -> None:
    hint = "Give several, in any of these ways, to plan for the worst." if several else None
    group = parser.add_argument_group("bandit", hint)
    sources = group if several else group.add_mutually_exclusive_group(required=True)
    source = partial(sources.add_argument, action=_Source if several else Parsed)
    listed = partial(source, const=typed.numbers)
    listed("--means", metavar="W,W,...", help="Bernoulli arms, such as 0.5,0.4,0.2")
    listed("--three-level", metavar="L,BEST,REST", help="the paper's instance, such as 32,0.4,0.2")
    source(
        "--data",
        const=_as_typed,
        metavar="FILE",
        help="a CSV file, by default with a row for each arm",
    )
    group.add_argument("--mean", metavar="COL", help="its column of means")
    group.add_argument("--successes", metavar="COL[,COL]", help="or its columns of successes")
    group.add_argument("--ratings", metavar="COL=R,...", help="or its counts of each reward R")
    group.add_argument("--total", metavar="COL", help="its column of totals")
    group.add_argument("--label", metavar="COL", help="its column of names")
    group.add_argument("--group", metavar="COL", help="pool the rows that agree in this column")
    group.add_argument(
        "--wide",
        nargs="?",
        const=True,
        metavar="COL,COL",
        help="it has a column of rewards for each arm: every column, or these",
    )
    flag = partial(group.add_argument, action="store_true", default=None)
    flag("--percent", help="its means are out of 100")
    add_number(group, "--out-of", "N", "or out of this, such as 5 for stars")
    flag("--shrink", help="pull rates from few views toward the others")
    group.add_argument("--encoding", metavar="NAME", help="its encoding, if not UTF-8")
    add_number(group, "--concentration", "K", "Beta rewards with these means, in place of 0 or 1")


def add_horizon(parser: ArgumentParser) -> None:
    add_number(parser, "--horizon", "T", "the number of steps, such as 2000 or 1e6", required=True)


def add_rules(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--epsilon",
        action=Parsed,
        const=typed.gap_or_share,
        default=0,
        metavar="E",
        help="the largest gap that is a success, or a share of the best mean such as 10%% "
        "(default: 0)",
    )
    parser.add_argument(
        "--cost",
        default="max",
        type=str.lower,
        help="a step costs the max (default) or the sum of its corruptions",
    )
    parser.add_argument(
        "--engine", default="auto", type=str.lower, help="auto (default), counts or steps"
    )
    parser.add_argument(
        "--sees-pull", action="store_true", help="the adversary sees each pull before it pays"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_sampling(parser: ArgumentParser, trials: str, default: int | None = 100_000) -> None:
    usual = f"{default:,}" if default else "by the game's cost"
    add_number(parser, "--trials", "N", f"{trials} (default: {usual})", default=default)
    add_number(parser, "--seed", "S", "the random seed (default: 0)", default=0)


class Parsed(Action):
    """Parses with `const`. As a `type`, its message would be replaced by argparse's own."""

    def __call__(self, parser: Any, namespace: Any, text: Any, flag: str | None = None) -> None:
        setattr(namespace, self.dest, self.const(text, flag))


class _Source(Action):
    """Adds a bandit to the namespace's `sources`, as the name of its flag and its value."""

    def __call__(self, parser: Any, namespace: Any, text: Any, flag: str | None = None) -> None:
        vars(namespace).setdefault("sources", []).append((self.dest, self.const(text, flag)))


def _as_typed(text: str, flag: str) -> str:
    return text
