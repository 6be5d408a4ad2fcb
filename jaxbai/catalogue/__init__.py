"""Learners and attacks by name, for the command line and for specs.

`names` turns text such as `pss:u=3` into an object, and back. `plugins` imports a user's own class,
and `conformance` checks that such a class keeps the rules.
"""
