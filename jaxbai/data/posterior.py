"""What a table leaves possible of its arms' rates, as a prior for simulations."""

import numpy as np

from jaxbai.bandits.mean_laws import LEAST_SHAPES, Dirichlet, WithDrawnMeans, WithDrawnRatings
from jaxbai.bandits.prior import Prior
from jaxbai.data.layouts import Observed
from jaxbai.data.shrinkage import shrunk
from jaxbai.errors import InputError
from jaxbai.inputs import checks


def posterior_of(observed: Observed, shrink: bool, values: list[float]) -> Prior:
    """`values` are the rewards of the table's ratings, if it has any."""
    if not observed.is_counted:
        raise InputError("posterior needs each arm's number of views; give the option total too.")
    # A fitted prior is already among the counts, and a uniform one adds 1 to each.
    seen, added = (shrunk(observed), 0) if shrink else (observed, 1)
    if values and seen.ratings is not None:
        shares = Dirichlet(np.maximum(seen.ratings.T + added, min(LEAST_SHAPES)))
        return Prior(WithDrawnRatings(shares, checks.probabilities("ratings", values)), seen.labels)
    worth = 1 if shrink else 1 / seen.dispersion  # as `shrunk` has allowed for already
    shapes = worth * np.stack([seen.totals, seen.views - seen.totals]) + added
    return Prior(WithDrawnMeans(Dirichlet(np.maximum(shapes.T, LEAST_SHAPES).T)), seen.labels)
