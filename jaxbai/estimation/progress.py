"""The progress bars that long runs show."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from threading import Event, Lock, Thread
from typing import Any

from tqdm import tqdm

_TIME_LEFT = "{percentage:3.0f}%|{bar}| {elapsed}, about {remaining} left"


@contextmanager
def progress_bar(
    total: int, shown: bool | None, unit: str = "trial", **look: Any
) -> Iterator[tqdm]:
    """On standard error, after a second. With `shown=None`, only on a terminal.

    Its clock goes on while a kernel compiles, or plays a long chunk.
    """
    over, disable = Event(), None if shown is None else not shown
    # The rate is averaged over the whole run, since compiling makes it uneven.
    look |= {"unit": unit, "unit_scale": True, "smoothing": 0, "miniters": 0}
    with tqdm(total=total, delay=1, leave=False, disable=disable, **look) as bar:

        def tick() -> None:
            while not over.wait(0.5):
                bar.update(0)

        clock = Thread(target=tick, daemon=True)
        clock.start()
        try:
            yield bar
        finally:
            over.set()
            clock.join()


class Task:
    """A piece of a long run. `report` is told each share of it that is done."""

    def __init__(self, report: Callable[[float], object] = lambda share: None) -> None:
        self._report, self._left, self._lock = report, 1.0, Lock()

    def advance(self, share: float = 1.0) -> None:
        """Count a further share of this task as done. By default, all that is left."""
        with self._lock:
            share = min(share, self._left)
            self._left -= share
            self._report(share)

    def part(self, share: float) -> "Task":
        """A task that makes up `share` of this one."""
        return Task(lambda done: self.advance(done * share))

    def split(self, *weights: float) -> list["Task"]:
        return [self.part(weight / sum(weights)) for weight in weights]


@contextmanager
def shown_task(shown: bool | None) -> Iterator[Task]:
    """A bar for a run of unlike stages. If the run fails, its threads end at their next report."""
    failed = Event()
    with progress_bar(100, shown, bar_format=_TIME_LEFT) as bar:

        def report(share: float) -> None:
            if failed.is_set():
                raise CancelledError
            bar.update(99.99 * share)  # Rounding mustn't take the bar past its end.

        try:
            yield Task(report)
        except BaseException:
            failed.set()
            raise
