"""Bandits from users' tables.

`sheet` finds the header and the cells of a CSV file, a DataFrame or one of the `frames` that pandas
reads, `summaries` takes out the rows that
are totals, and `numerals` reads the numbers. `layouts` turns them into `Observed` arms, which
`shrinkage` may pull toward a prior. `load` is the public face.
"""
