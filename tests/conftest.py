import gc
import os
import tempfile

import jax
import pytest
from hypothesis import settings

gc.set_threshold(100_000)  # Tracing makes many objects, and hardly any garbage.
os.environ["MPLBACKEND"] = "agg"
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the workers share one GPU
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def as_accelerator(patch):
    """A small one, since a CPU is slow with many tiles side by side."""
    patch.setattr(jax, "default_backend", lambda: "gpu")
    patch.setattr("jaxbai.engine.tiles._ACCELERATOR_TRIALS", 2**13)


def pytest_addoption(parser):
    parser.addoption(
        "--accelerator-form",
        action="store_true",
        help="play the engines' form for accelerators, whatever the device",
    )


def pytest_configure(config):
    """One compilation cache for the run, which its workers and subprocesses share."""
    if config.getoption("accelerator_form"):
        as_accelerator(pytest.MonkeyPatch())
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = folder.name
    jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


@pytest.fixture(autouse=True, scope="module")
def freed_compilations():
    """Kept for a whole run, they would exhaust the memory mappings that Linux allows a process."""
    yield
    jax.clear_caches()


@pytest.fixture
def compilations():
    """A list that grows by one function's name with each lowering for the compiler."""
    names = []

    def listen(event, duration, fun_name=None, **_):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield names
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture
def command(capsys):
    """Runs the command line in this process, and gives its status, output and errors."""
    from jaxbai.cli import main

    def run(line, *more):
        status = main([*line.split(), *map(str, more)])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def accelerator_form(monkeypatch):
    as_accelerator(monkeypatch)


@pytest.fixture(params=["own", "accelerator"])
def each_form(request, monkeypatch):
    if request.param == "accelerator":
        as_accelerator(monkeypatch)
