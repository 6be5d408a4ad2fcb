"""The search for the attack that hurts a learner most.

`goals` states the attacker's aim as a *payoff* for each arm that the learner may name. An attack's
*value* is its mean payoff. A `searcher` has attacks `race`: it plays them on the same trials, drops
the worst, and plays the rest on more. `Searcher.fixed_attacks` lists the stages, which use
`training`, and an adaptive attack then builds on the winner. A searcher knows
attacks only through `family`, which `mixing` implements. `effort` says how many trials it can
afford.

There are two gradients. That of `relaxed` is smooth but biased, and those of `attack_gradient` and
`means_gradient` are unbiased but noisy. `objective` offers them to users, and refuses any other.

`worst_attack` and `threshold` are the public faces, the second with the help of `bisection`. Their
results share `found`, and `files` saves an attack.
"""
