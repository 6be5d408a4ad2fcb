"""The searches for a least budget and a least horizon, against a scan of every number."""

import math

import numpy as np
from hypothesis import given, strategies as st
from scipy.stats import norm

from jaxbai.bisection import least_whole
from jaxbai.design.round_numbers import least_round

WHOLE = st.integers(0, 10**9) | st.integers(0, 30)
ROUND = sorted({digits * 10**zeros for digits in range(1_000) for zeros in range(7)})


@given(WHOLE, WHOLE, WHOLE, st.sampled_from([0, 0.004, 0.1]), st.none() | WHOLE)
def test_any_guess_and_any_aim_give_the_least_number(answer, guess, most, resolution, aimed):
    tried = []

    def holds(number):
        tried.append(number)
        return number >= answer

    found = least_whole(holds, guess, most, resolution, aimed and (lambda low, high: aimed))
    assert min(tried) >= 0 and max(tried) <= most and len(set(tried)) == len(tried) <= 140
    if answer > most:
        assert found == math.inf
    else:
        assert found in tried and 0 <= found - answer <= resolution * found


def test_a_horizon_is_that_of_a_scan_and_takes_few_tests():
    """Failure is that of a normal lead, which the budget cuts, over one of many rivals."""

    def tests_taken(rng):
        gap, budget, rivals, allowed = 10 ** rng.uniform([-2.5, 0, 0, -9], [-0.5, 3, 2, -1])
        shortest, tried = int(rng.integers(1, 2_000)), []

        def log_failure(steps):
            tried.append(steps)
            lead = (gap * steps - budget) / np.sqrt(steps)
            return np.minimum(np.log(rivals) + norm.logsf(lead), 0)

        every = np.array([steps for steps in ROUND if steps >= shortest])
        scanned = every[log_failure(every) <= math.log(allowed)][0]
        assert least_round(log_failure, math.log(allowed), 1_000, shortest, ROUND[-1]) == scanned
        return len(tried) - 1

    counts = [*map(tests_taken, np.random.default_rng(0).spawn(200))]
    assert np.mean(counts) < math.log2(len(ROUND))  # which is what halving takes
