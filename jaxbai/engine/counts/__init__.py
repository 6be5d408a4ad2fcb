"""The counts engine: it draws each phase's totals in one go, at a cost that doesn't depend on T.

Within a segment of a phase the attack has one plan, so the steps are alike. A step is *wanted* if
the attack would change something on it. One binomial gives the number of wanted steps, and the
budget splits them into *corrupted* and *spared* ones. The rest are *unwanted*. Within each of these
three classes an arm shows 1 with a known chance, so its total is a few more binomials.

`phases` runs a phased learner's game and `batches` a batched one's, as `engine` chooses.
For each segment, `chances` turns the plan into those chances, and `random_pulls` or `block_pulls`
draws the totals, through the types of `segment`. A phase then
keeps its best arms. `ranking` maps the winner back to the user's numbering of the arms.

On Gaussian arms a plan is a shift for each arm. `gaussian_segment` draws the pulls, and then each
total from one normal. `gaussian_phases` takes the place of `phases`.

An arm goes by three numbers here. Its *rank* is its place among all arms, by falling true mean. Its
*slot* is its place among a trial's active arms, in the same order. A *row* is an index into an
array, which holds either every slot or only the plan's leads. Trials lie along the last axis.
"""
