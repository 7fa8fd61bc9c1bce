import sys

sys.path.append(f"{sys.path[0]}/..")  # run as a file, it sees only its own folder
from bench.cli import run_as

run_as(__name__, "panel")
