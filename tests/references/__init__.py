"""What the tests hold jaxbai to: simulators and exact answers that are written apart from it.

`plain` and the other `plain_` files play the game from its definition. `induction` and
`exact_tails` compute exact answers. `own_players` has learners and attacks as a user would write
them. `reference.json` has figures from one more simulator, and from exact computation.
"""
