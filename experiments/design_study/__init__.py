"""The study in docs/design.md. Run `python -m design_study` in the folder above this one."""
