"""How sure the data alone can make us that one arm beats another. docs/stopping_proof.md proves it.

`pairs` holds what both tests read. `any_sampling` is valid however the pulls were chosen, and
`equal_chances` is sharper where they were random. Both run on the host and on a device.
`verdict` is the public face.
"""
