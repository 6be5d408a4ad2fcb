"""Every command's arguments."""

from argparse import Action, ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from jaxbai import __version__, typed
from jaxbai.errors import InputError

_LEARNERS = (
    "pss, pss:u=3, funnel, phased:keep=8+2,shares=1+1+2, sh, up, sr, ucbe, ugapeb, cr, p1 or "
    "my_module.MyLearner"
)


def parse(argv: Sequence[str] | None) -> Namespace:
    arguments = build_parser().parse_args(argv)
    if getattr(arguments, "fake_clicks", None) is not None:
        if arguments.only not in (None, "up"):
            raise InputError("--fake-clicks only adds 1s; leave out --only, or use --budget.")
        vars(arguments).update(budget=arguments.fake_clicks, sees_pull=True, only="up")
    return arguments


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="jaxbai", description="Best-arm identification when an adversary corrupts the rewards."
    )
    parser.add_argument("--version", action="version", version=f"jaxbai {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        # An abbreviation that works today would break when a later flag shares its prefix.
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    reproduce = command("reproduce", "Write the paper's tables and figures, and a report.")
    reproduce.add_argument(
        "--out",
        type=Path,
        default=Path("reproduction"),
        metavar="DIR",
        help="the folder to write (default: %(default)s)",
    )
    _add_sampling(reproduce, "trials for each point")

    run = command("run", "Estimate a learner's success rate under an attack.")
    _add_game(run)
    _add_attack(run)
    run.add_argument("--record", action="store_true", help="show the phase that lost the best arm")
    run.add_argument("--rare", action="store_true", help="also measure failure, however rare")
    _add_sampling(run, "trials")

    compare = command("compare", "Compare two learners, or two attacks, on the same trials.")
    _add_game(compare)
    _add_attack(compare)
    compare.add_argument("--other-learner", metavar="L", help="the second side's learner")
    compare.add_argument("--other-attack", metavar="A", help="the second side's attack")
    _add_sampling(compare, "pairs of trials")

    attack = command("attack", "Search for the attack that hurts a learner most.")
    _add_game(attack)
    _add_number(_budget_or_clicks(attack), "--budget", "C", "the corruption budget")
    attack.add_argument("--objective", type=str.lower, help="failure (default), gap or target")
    _add_number(attack, "--target", "ARM", "make this arm win; arms count from 0")

    threshold = command("threshold", "Find the least budget at which a searched attack succeeds.")
    _add_game(threshold)
    _add_number(threshold, "--level", "P", "the success rate to reach (default: 0.5)", default=0.5)

    design = command("design", "Find the phased learner that does best under its own worst attack.")
    _add_bandit(design, several=True)
    _add_horizon(design)
    _add_rules(design)
    _budget_or_clicks(design, typed.numbers_or_range).add_argument(
        "--budget",
        action=_Parsed,
        const=typed.numbers_or_range,
        metavar="C",
        help="the corruption budget; or several, as 0,10,20 or LOW:HIGH, for the mean over them",
    )

    certify = command("certify", "Prove a bound on failure that holds against every adversary.")
    _add_game(certify)
    spending = _budget_or_clicks(certify, required=False)
    _add_number(spending, "--budget", "C", "the corruption budget (default: 0)", default=0)

    plan = command("plan", "Find how many pulls give a level of success against a budget.")
    _add_bandit(plan)
    plan.add_argument("--learner", metavar="L", help=f"{_LEARNERS} (default: rank several)")
    _add_rules(plan)
    spending = _budget_or_clicks(plan, required=False)
    _add_number(spending, "--budget", "C", "the corruption budget (default: 0)", default=0)
    _add_number(spending, "--cps", "R", "or a budget of this much for each step")
    _add_number(plan, "--success", "P", "the level to reach (default: 0.95)", default=0.95)
    _add_sampling(plan, "trials for each horizon", default=None)

    for each in (attack, threshold, design, certify, plan):
        each.add_argument(
            "--only", type=str.lower, metavar="WAY", help="up: only add 1s; down: only remove them"
        )
    for search in (attack, design):
        search.add_argument("--adaptive", action="store_true", help="react to the running scores")
    for search in (attack, threshold, design):
        search.add_argument(
            "--out", type=Path, metavar="FILE.json", help="save the attack, and draw it"
        )
        _add_sampling(search, "fresh trials for the result", default=None)
    _add_sweep(command("sweep", "Run a grid from a TOML spec. The same command resumes it."))

    plot = command("plot", "Draw a sweep's curves and heat maps.")
    plot.add_argument("folder", type=Path, metavar="DIR", help="the sweep's folder")
    plot.add_argument(
        "--x", type=str.lower, help="horizon, budget, cps, u, arms, learner, attack or bandit"
    )
    plot.add_argument("--y", type=str.lower, help="a second axis, for a heat map")
    plot.add_argument(
        "--out", type=Path, metavar="DIR", help="where to write (default: DIR/figures)"
    )
    return parser


def _add_sweep(sweep: ArgumentParser) -> None:
    sweep.add_argument("spec", type=Path, metavar="SPEC.toml")
    sweep.add_argument("--out", type=Path, metavar="DIR", help="the folder for the results")
    sweep.add_argument("--dry-run", action="store_true", help="list the cells and compilations")
    sweep.add_argument(
        "--progress", action="store_true", default=None, help="show progress in a log too"
    )
    _add_number(sweep, "--chunk-trials", "N", "the most trials that a device takes at once")
    hosts = sweep.add_argument_group("several hosts")
    hosts.add_argument(
        "--coordinator", metavar="HOST:PORT", help="where the others reach process 0"
    )
    _add_number(hosts, "--processes", "N", "how many processes there are")
    _add_number(hosts, "--process-id", "I", "this one's number, from 0")
    hosts.add_argument(
        "--bind", metavar="HOST[:PORT]", help="the address on which process 0 listens, if another"
    )
    hosts.add_argument("--slurm", action="store_true", help="take the first three from Slurm")


def _add_attack(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--attack",
        default="none",
        metavar="A",
        help="none (default), coupling, zeros, ones, drag, promote:target=2, inflate:target=2, "
        "contamination, FILE.json or my_module.MyAdversary",
    )
    _add_number(parser, "--budget", "C", "the corruption budget (default: 0)", default=0)


def _add_number(parser: Any, flag: str, symbol: str, summary: str, **options: Any) -> None:
    parser.add_argument(
        flag, action=_Parsed, const=typed.number, metavar=symbol, help=summary, **options
    )


def _add_game(parser: ArgumentParser) -> None:
    _add_bandit(parser)
    parser.add_argument("--learner", default="pss", metavar="L", help=f"{_LEARNERS} (default: pss)")
    _add_horizon(parser)
    _add_rules(parser)


def _budget_or_clicks(
    parser: ArgumentParser, parse: Callable[..., Any] = typed.number, required: bool = True
) -> Any:
    """A group for the flag --budget, which --fake-clicks may replace."""
    group = parser.add_mutually_exclusive_group(required=required)
    group.add_argument(
        "--fake-clicks",
        action=_Parsed,
        const=parse,
        metavar="N",
        help="the adversary may add this many 1s to pulls that happen; "
        "short for --budget N --sees-pull --only up",
    )
    return group


def _add_bandit(parser: ArgumentParser, several: bool = False) -> None:
    hint = "Give several, in any of these ways, to plan for the worst." if several else None
    group = parser.add_argument_group("bandit", hint)
    sources = group if several else group.add_mutually_exclusive_group(required=True)
    source = partial(sources.add_argument, action=_Source if several else _Parsed)
    listed = partial(source, const=typed.numbers)
    listed("--means", metavar="W,W,...", help="Bernoulli arms, such as 0.5,0.4,0.2")
    listed("--three-level", metavar="L,BEST,REST", help="the paper's instance, such as 32,0.4,0.2")
    source("--data", const=_as_typed, metavar="FILE", help="a CSV file with one row for each arm")
    group.add_argument("--mean", metavar="COL", help="its column of means")
    group.add_argument("--successes", metavar="COL[,COL]", help="or its columns of successes")
    group.add_argument("--ratings", metavar="COL=R,...", help="or its counts of each reward R")
    group.add_argument("--total", metavar="COL", help="its column of totals")
    group.add_argument("--label", metavar="COL", help="its column of names")
    _add_number(group, "--concentration", "K", "Beta rewards with these means, in place of 0 or 1")


def _add_horizon(parser: ArgumentParser) -> None:
    _add_number(parser, "--horizon", "T", "the number of steps, such as 2000 or 1e6", required=True)


def _add_rules(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--epsilon",
        action=_Parsed,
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


def _add_sampling(parser: ArgumentParser, trials: str, default: int | None = 100_000) -> None:
    usual = f"{default:,}" if default else "by the game's cost"
    _add_number(parser, "--trials", "N", f"{trials} (default: {usual})", default=default)
    _add_number(parser, "--seed", "S", "the random seed (default: 0)", default=0)


class _Parsed(Action):
    """Parses with `const`. As a `type`, its message would be replaced by argparse's own."""

    def __call__(self, parser: Any, namespace: Any, text: Any, flag: str | None = None) -> None:
        setattr(namespace, self.dest, self.const(text, flag))


class _Source(Action):
    """Adds a bandit to the namespace's `sources`, as the name of its flag and its value."""

    def __call__(self, parser: Any, namespace: Any, text: Any, flag: str | None = None) -> None:
        vars(namespace).setdefault("sources", []).append((self.dest, self.const(text, flag)))


def _as_typed(text: str, flag: str) -> str:
    return text
