"""alibi-detect's test on request, in its own environment: python alibi_worker.py FILE SIGMA B THREADS

FILE is an .npz with x and y. Each line of input is answered with the MMD² of a new test.
"""

import sys

import numpy as np
import torch
from alibi_detect.cd import MMDDrift

if __name__ == "__main__":
    path, sigma, permutations, threads = sys.argv[1:]
    torch.set_num_threads(int(threads))
    with np.load(path) as data:
        x, y = data["x"], data["y"]
    detector = MMDDrift(
        x, backend="pytorch", device="cpu", sigma=np.array([float(sigma)]), n_permutations=int(permutations)
    )
    print("answer: ready", flush=True)
    for _ in sys.stdin:
        print("answer:", float(detector.score(y)[1]), flush=True)
