"""The subcommands of `python -m bench`, which bench/cli.py lists."""
