"""The fallback backend, compiled at run time by Numba.

A primitive is cut into boxes of pairs (`boxes`), which threads take in turn and whose results are merged in a fixed
order (`threads`). One compiled function (`engine`) walks a box in square tiles: `metrics` fills a tile with distances
or dot products, `profiles` turns those into kernel values, and `reductions` consumes them.

The innermost loops are written on explicit SIMD vectors (`lanes`). They need no fast-math flag, SVML or BLAS, so the
order of every sum is fixed, and no other library's threads are involved. Arrays reach compiled code as addresses and
strides (`memory`), so it is compiled once for each working precision, whatever the layout of the input.
"""
