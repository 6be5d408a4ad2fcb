"""Long logs, and live experiments."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import jaxbai as jb
from timing.clock import rates


def long_log() -> None:
    """The time to pool a log of 1e6 impressions of 80 ads, over that for 1e5."""

    def load(path: Path, times: int) -> None:
        for _ in range(times):
            jb.load_bandit(path, mean="click", group="ad", shrink=True)

    rng = np.random.default_rng(0)
    ads = rng.integers(80, size=10**6)
    clicks = rng.random(len(ads)) < 0.01 + ads / 2_000
    rows = [
        f"{n},ad {ad},{click:d}\n"
        for n, (ad, click) in enumerate(zip(ads, clicks.tolist(), strict=True))
    ]
    with tempfile.TemporaryDirectory() as folder:
        paths = {size: Path(folder) / f"{size}.csv" for size in (10**5, 10**6)}
        for size, path in paths.items():
            path.write_text("".join(["event,ad,click\n", *rows[:size]]))
        # The short log is read ten times, so that both timings see as much of the machine's noise.
        contenders = [(partial(load, path), 10**6 // size) for size, path in paths.items()]
        short, long = (1 / rate for rate in rates(*contenders))
    print(f"1e5 rows {short:.2f} s, 1e6 rows {long:.2f} s, ratio {long / short:.1f}")


def live_batch() -> None:
    """Pulls a second of a live PSS on 32 arms: in a batch of 100,000, and one at a time."""
    experiment, rewards = jb.Experiment(jb.PSS(), 32, 10**8, seed=0), np.linspace(0, 1, 32)

    def batch(pulls: int) -> None:
        arms = experiment.select_batch(pulls)
        experiment.update_batch(arms, rewards[arms])

    def singly(pulls: int) -> None:
        for _ in range(pulls):
            arm = experiment.select()
            experiment.update(arm, rewards[arm])

    together, apart = rates((batch, 100_000), (singly, 2_000))
    print(f"batch {together:,.0f}, one at a time {apart:,.0f}, ratio {together / apart:,.0f}")
