"""The fallback backend: NumPy and its BLAS, with a few small loops that Numba compiles on first use.

A primitive cuts its pairs of rows into tiles (`tiles`), which threads take in turn, and whose results are merged in a
fixed order (`threads`). For each tile, `metrics` gives distances or dot products, `profiles` turns those into kernel
values, and `reductions` consumes them. `evaluator` joins the first two steps for a kernel of several terms.

Only what NumPy does slowly is compiled (`loops`). Each loop sees contiguous arrays of one dtype, so it is compiled at
most twice, whatever the kernel and the layout of the input.
"""
