import os

# Test processes share the cores, so idle threads of torch and BLAS must sleep. Spinning can slow a test thirtyfold.
# This runs before conftest.py imports NumPy, which reads its variable once.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
