"""Grids of games, and their stored results.

`spec` reads a spec, with `axes` and `bandits` for its parts, and `grid` turns it into `cells`, each
of which is one game. `execute` computes whatever the `journal` lacks, on one process or on a
`cluster`. `folder` guards the stored results by the `identity` of their inputs, which is made of
`fingerprint`s, and `table` writes and reads them. `run` is the public face.
"""
