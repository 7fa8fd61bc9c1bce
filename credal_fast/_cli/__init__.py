"""The `credal-fast` command.

Each command is a module with `SUMMARY`, `add_arguments(parser)` and `run(args) -> Report`, listed in `main.COMMANDS`.
It takes its shared flags from `options` and its files through `inputs`, raises `ValueError` for bad input, and leaves
all printing to `main`.
"""
