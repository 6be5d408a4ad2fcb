"""The search for the attack that hurts a learner most.

`goals` states the attacker's aim as a *payoff* for each arm that the learner may name. An attack's
*value* is its mean payoff. An `arena` has attacks `race`: it plays them on the same trials, drops
the worst, and plays the rest on more. `Searcher.best_attacks` lists the stages, which use
`training`. Each kind of attack is a `family`: the tables of `mixing`, the exact `splits`, and the
learned `rules`. Gaussian arms have only their `gaussian_rules`. `effort` says how many trials a
search can afford.

There are two kinds of gradient. That of `relaxed` is smooth but biased. Those of `attack_gradient`,
`means_gradient` and `choices_gradient` are unbiased but noisy. `objective` offers them to users,
and refuses any other, with the help of `dependence`. Users train attacks of their own through
`own_attack`, or through the `environment` and its `spaces`.

`worst_attack` and `threshold` are the public faces, the second with the help of `bisection`. Their
results share `found`. `description` and `naming` put an attack into words, and `files` saves it.
"""
