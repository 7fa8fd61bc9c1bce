"""The `credal-fast` command.

Each command is a module with `SUMMARY`, `add_arguments(parser)` and `run(args) -> Report`, listed in `main.COMMANDS`.
It takes its shared flags from `options` and its files through `inputs`, gives each flag that names a file a type from
`outputs`, calls the library, raises `ValueError` for bad input, and leaves all printing to `main`.
"""
