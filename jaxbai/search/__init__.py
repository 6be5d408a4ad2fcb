"""The search for the attack that hurts a learner most.

`driver` and `threshold` run a `Searcher`, which races attacks and trains them with `training` and
`evolution`. It knows attacks only through the interface in `family`, which `mixing` implements.
`objective` offers the gradients of `relaxed`, `score` and `means_score` to users.
"""
