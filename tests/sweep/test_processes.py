"""Real processes, on 127.0.0.1 and the CPU only. Every layout must give the same counts."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import time

import pandas as pd
import pytest

import jaxbai as jb

pytestmark = pytest.mark.thorough
SPEC = """
trials = 300_001
learners = ["up"]
attacks = ["coupling"]
horizon = [2_000, 100_000]
budget = {from = 0, to = 120, count = 9}
[[bandits]]
three_level = [32, 0.4, 0.2]
"""


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    path = tmp_path_factory.mktemp("spec") / "spec.toml"
    path.write_text(SPEC)
    return path


@pytest.fixture(scope="module")
def start(spec):
    started = []

    def start(out, *flags, devices=1):
        line = [sys.executable, "-m", "jaxbai", "sweep", spec, "--out", out, *map(str, flags)]
        env = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        # A background shell ignores Ctrl-C, and its children would inherit that.
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        started.append(subprocess.Popen(line, env=env, stderr=subprocess.PIPE, text=True))
        signal.signal(signal.SIGINT, previous)
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stderr.close()


@pytest.fixture(scope="module")
def expected(start, tmp_path_factory):
    out = tmp_path_factory.mktemp("plain")
    finish(start(out))
    return jb.load_results(out)


def finish(*processes):
    for process in processes:
        errors = process.communicate(timeout=300)[1]
        assert process.returncode == 0, errors


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def pair(start, out, *flags):
    address = free_address()
    return [
        start(out, "--coordinator", address, "--processes", 2, "--process-id", i, *flags)
        for i in (0, 1)
    ]


def wait_for_new_work(out, process):
    def size():
        return (out / "journal.txt").stat().st_size if (out / "journal.txt").exists() else 0

    before, deadline = size(), time.monotonic() + 200
    while size() == before and process.poll() is None:
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_two_processes(start, expected, tmp_path):
    finish(*pair(start, tmp_path))
    pd.testing.assert_frame_equal(jb.load_results(tmp_path), expected)


def test_four_devices(start, expected, tmp_path):
    finish(start(tmp_path, devices=4))
    [run] = json.loads((tmp_path / "provenance.json").read_text())["runs"]
    assert len(run["devices"]) == 4
    pd.testing.assert_frame_equal(jb.load_results(tmp_path), expected)


def test_each_of_four_devices_gets_its_share_of_the_tiles():
    script = """
import jax, jaxbai as jb
from jaxbai.estimation import runner

def watched(*options, make=runner.chunk_kernel):
    def call(*arguments):
        sums = make(*options)(*arguments)
        print(*(int(each.data.sum()) for each in sums["outputs"].addressable_shards))
        return sums
    return call

runner.chunk_kernel = watched
spec = dict(learners="up", horizon=10, trials=4 * 2048, bandits=[dict(means=[0.6, 0.4])])
jb.run_sweep(spec)
"""
    env = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=env, text=True)
    assert printed.splitlines()[-1].split() == ["2048"] * 4


def test_killed_at_random_moments(start, expected, tmp_path):
    delays = random.Random(0)
    for stop in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGKILL):
        process = start(tmp_path, "--chunk-trials", 1)
        wait_for_new_work(tmp_path, process)
        time.sleep(delays.uniform(0, 0.1))
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode == (130 if stop == signal.SIGINT else -9)
    finish(start(tmp_path))
    pd.testing.assert_frame_equal(jb.load_results(tmp_path), expected)


@pytest.mark.parametrize("victim", [0, 1])
def test_when_one_process_dies_the_other_says_so(start, expected, tmp_path, victim):
    processes = pair(start, tmp_path)
    wait_for_new_work(tmp_path, processes[0])
    processes[victim].kill()
    survivor = processes[1 - victim]
    errors = survivor.communicate(timeout=120)[1]
    print(errors)
    assert survivor.returncode != 0 and "died" in errors.split("\n", 1)[1]
    finish(*pair(start, tmp_path))
    pd.testing.assert_frame_equal(jb.load_results(tmp_path), expected)


def test_a_scheduler_can_stop_a_distributed_sweep(start, expected, tmp_path):
    processes = pair(start, tmp_path)
    wait_for_new_work(tmp_path, processes[0])
    for process in processes:
        process.terminate()
    assert processes[0].wait(timeout=60) == -signal.SIGTERM
    finish(start(tmp_path))
    pd.testing.assert_frame_equal(jb.load_results(tmp_path), expected)


def test_every_process_gets_the_same_table_to_the_last_digit(tmp_path):
    script = """
import sys, jax, jaxbai
address, number, out = sys.argv[1:]
jax.config.update("jax_cpu_collectives_implementation", None)
options = dict(coordinator_bind_address=address, cluster_detection_method="deactivate")
jax.distributed.initialize(address, 2, int(number), **options)
bandits = [dict(means=[0.6, 0.4]), dict(means=[0.5, 0.5])]
spec = dict(learners="up", horizon=1_500, trials=2_000, rare=True, bandits=bandits)
jaxbai.run_sweep(spec).to_pickle(out)
"""
    address, env = free_address(), os.environ | {"JAX_PLATFORMS": "cpu"}
    lines = [[sys.executable, "-c", script, address, i, tmp_path / i] for i in "01"]
    finish(*[subprocess.Popen(line, env=env, stderr=subprocess.PIPE) for line in lines])
    led, other = (pd.read_pickle(tmp_path / number) for number in "01")
    assert 0 < led.failure[0] < 1e-13 and led.log10_failure[1] == float("-inf")
    pd.testing.assert_frame_equal(other, led, check_exact=True)
