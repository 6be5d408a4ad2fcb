"""The base of the modules that only jaxbai's own code calls."""

import equinox as eqx


class Internal(eqx.Module):
    """A module whose methods are plain ones.

    Equinox makes a pytree of a method each time it is looked up. That took a third of a plan's time
    on the host.
    """

    __getattribute__ = object.__getattribute__
