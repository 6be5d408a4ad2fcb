"""Host code that turns any number of trials into rates.

`runner` cuts jobs into *chunks* of tiles, and feeds them to the compiled `kernel` on every core and
device. `tally` scores the trials and sums their `measures`, `interval` bounds their rates, and
`result` reports them. `estimate` and `paired` are the public faces. `forecast` and `progress` tell
the user how long a run will take.
"""
