"""`python -m credal_fast`, the same as `credal-fast`."""

from credal_fast._cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
