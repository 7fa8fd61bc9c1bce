"""Two small samples on which other MMD libraries' results are known."""

import numpy as np

X = np.array([[0, 0], [1, 0], [0, 2], [3, 1], [1, 4]], dtype=np.float64)
Y = np.array([[2, 2], [4, 3], [5, 1], [3, 5], [6, 4]], dtype=np.float64)
X.flags.writeable = Y.flags.writeable = False
