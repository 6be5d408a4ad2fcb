"""What a few flips do to the usual stopping rule, and how many pulls it takes to tolerate them."""

import jax

import jaxbai as jb

KEY, TRIALS = jax.random.key(0), 4_000
# The first is from Table 1 of Garivier and Kaufmann (2016).
FOUR_ARMS, ADS = jb.Bernoulli([0.5, 0.45, 0.43, 0.4]), jb.Bernoulli([0.05, 0.04, 0.035, 0.03])


def flips() -> None:
    """Wrong stops and mean pulls of top-two sampling at 90%, as one rival's 0s become 1s."""
    print("| flips | the usual rule | the proved rule, tolerating them |")
    for budget in (0, 5, 10, 20):
        usual = jb.Stopping(jb.TopTwo(), 0.9, threshold="literature")
        learners = usual, jb.Stopping(jb.TopTwo(), 0.9, tolerate=budget)
        game = {"horizon": 100_000, "budget": budget, "sees_pull": True, "trials": 500}
        found = [jb.estimate(KEY, FOUR_ARMS, each, jb.Inflate(1), **game) for each in learners]
        cells = (f"{x.stopped_wrong:.0%} wrong, {x.mean_pulls:,.0f} pulls" for x in found)
        print(f"| {budget} | {' | '.join(cells)} |", flush=True)


def tolerance() -> None:
    """The mean pulls of a race among four ads, with no fraud and with fake clicks on the second."""
    print("| tolerate | no fraud | with that many fake clicks |")
    for budget in (0, 10, 30, 100, 300):
        players = KEY, ADS, jb.Race(tolerate=budget), jb.Inflate(1)
        game = {"horizon": 10**7, "sees_pull": True, "trials": TRIALS}
        found = (jb.estimate(*players, **game, budget=spent) for spent in (0, budget))
        pulls = (f"{round(each.mean_pulls, -3):,.0f}" for each in found)
        print(f"| {budget} | {' | '.join(pulls)} |", flush=True)
