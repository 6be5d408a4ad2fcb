"""Best-arm identification when an adversary corrupts the rewards."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that `jaxbai --help` needn't import JAX.
_HOMES = {
    "errors": ["InputError"],
    "bandits.bernoulli": ["Bernoulli", "three_level"],
    "bandits.ratings": ["Ratings"],
    "bandits.beta": ["Beta"],
    "bandits.custom": ["Custom"],
    "learners.base": ["Learner"],
    "learners.sr": ["SR"],
    "learners.ucbe": ["UCBE"],
    "learners.ugape": ["UGapEb"],
    "learners.cr": ["CR"],
    "learners.p1": ["P1"],
    "learners.funnel": ["Funnel"],
    "learners.phased": ["Phased"],
    "learners.pss": ["PSS"],
    "learners.sh": ["SH"],
    "learners.up": ["UP"],
    "adversaries.base": ["Adversary"],
    "adversaries.shifts": ["Drag", "Promote"],
    "adversaries.contamination": ["Contamination"],
    "adversaries.constant": ["NoAttack", "Zeros", "Ones"],
    "adversaries.coupling": ["Coupling"],
    "adversaries.inflate": ["Inflate"],
    "adversaries.mixing": ["Mixing"],
    "adversaries.adaptive": ["Adaptive"],
    "engine.trials": ["run_trial", "simulate"],
    "estimation.driver": ["estimate"],
    "estimation.paired": ["compare"],
    "design.designer": ["design_learner"],
    "design.horizon": ["required_horizon"],
    "guarantee.certificate": ["certify"],
    "search.objective": ["attack_value"],
    "search.driver": ["search_attack"],
    "search.threshold": ["critical_budget"],
    "search.files": ["save_attack", "load_attack"],
    "conformance": ["check_learner", "check_adversary"],
    "sampling.order": ["fair_argmax"],
    "live.experiment": ["Experiment"],
    "rare.driver": ["estimate_rare"],
    "rare.exponent": ["error_exponent"],
    "data.load": ["load_bandit"],
    "sweep.driver": ["run_sweep"],
    "sweep.table": ["load_results"],
}
_MODULES = ["theory", "plots"]
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = [*_HOME_OF, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"jaxbai.{name}")
    if name in _HOME_OF:
        return getattr(import_module(f"jaxbai.{_HOME_OF[name]}"), name)
    raise AttributeError(f"module 'jaxbai' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
