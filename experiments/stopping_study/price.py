"""What a few flips do to the usual stopping rule, and how many pulls it takes to tolerate them."""

import jax

import jaxbai as jb

KEY, TRIALS = jax.random.key(0), 20_000
# The first is from Table 1 of Garivier and Kaufmann (2016).
FOUR_ARMS, ADS = jb.Bernoulli([0.5, 0.45, 0.43, 0.4]), jb.Bernoulli([0.05, 0.04, 0.035, 0.03])


def flips() -> None:
    """Wrong stops and mean pulls of top-two sampling at 90%, as one rival's 0s become 1s."""
    print("| flips | the usual rule | proved, tolerating none | proved, tolerating them |")
    for budget in (0, 5, 10, 20):
        learners = (
            jb.Stopping(jb.TopTwo(), 0.9, threshold="literature"),
            jb.Stopping(jb.TopTwo(), 0.9),
            jb.Stopping(jb.TopTwo(), 0.9, tolerate=budget),
        )
        game = {"horizon": 200_000, "budget": budget, "sees_pull": True, "trials": TRIALS // 5}
        found = [jb.estimate(KEY, FOUR_ARMS, each, jb.Inflate(1), **game) for each in learners]
        cells = (f"{x.stopped_wrong:.1%} wrong, {x.mean_pulls:,.0f} pulls" for x in found)
        print(f"| {budget} | {' | '.join(cells)} |", flush=True)


def tolerance() -> None:
    """The mean pulls of a race among four ads, with no fraud and with fraud that delays it."""
    print("| tolerate | no fraud | the searched delay |")
    for budget in (0, 10, 30, 100, 300):
        fraud = {"budget": budget, "sees_pull": True, "only": "up", "flips_only": True}
        players = KEY, ADS, jb.Race(tolerate=budget)
        found = jb.search_attack(*players, horizon=10**6, **fraud, objective="late_stop")
        pulls = (f"{round(x.mean_pulls, -2):,.0f}" for x in (found.no_attack, found.estimate))
        print(f"| {budget} | {' | '.join(pulls)} |", flush=True)
