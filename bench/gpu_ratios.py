from bench.cli import run_as

run_as(__name__, "gpu-ratios")
