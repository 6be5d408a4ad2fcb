"""Files on disk. `reading` opens a user's file, and `writing` replaces jaxbai's own atomically.

The formats belong to their owners: `search.files`, `sweep.folder` and `live.files`.
"""
