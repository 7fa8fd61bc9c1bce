"""One kernel of each kind, with bandwidths that suit the data."""

import numpy as np

import credal_fast as cf

RADIAL = (
    "gaussian",
    "laplacian",
    "matern-0.5",
    "matern-1.5",
    "matern-2.5",
    "rational",
    "rational-1e-3",
    "rational-1e6",
)
BY_DISTANCE = (*RADIAL, "energy", "bandwidths")
ALL = (*BY_DISTANCE, "linear", "polynomial", "indefinite", "scaled", "mixed-metrics", "mixed-bounded")


def make(name, width, spread=1.0):
    """For rows of this width whose entries differ by about `spread`."""
    sigma = spread * width**0.5
    scale = np.linspace(0.3, 3, width)
    backwards = range(width - 1, -1, -2)
    return {
        "gaussian": lambda: cf.Gaussian(sigma),
        "laplacian": lambda: cf.Laplacian(spread * width),
        "matern-0.5": lambda: cf.Matern(sigma, nu=0.5),
        "matern-1.5": lambda: cf.Matern(sigma, nu=1.5),
        "matern-2.5": lambda: cf.Matern(sigma, nu=2.5),
        "rational": lambda: cf.RationalQuadratic(sigma, alpha=1.7),
        "rational-1e-3": lambda: cf.RationalQuadratic(sigma, alpha=1e-3),
        "rational-1e6": lambda: cf.RationalQuadratic(sigma, alpha=1e6),
        "energy": cf.Energy,
        "bandwidths": lambda: cf.Mixture([cf.Gaussian(sigma * times) for times in (1e-6, 0.1, 1, 3, 1e6)]),
        "linear": cf.Linear,
        "polynomial": cf.Polynomial,
        "indefinite": lambda: cf.Polynomial(6, gamma=0.4 / width, coef0=-0.5),
        "scaled": lambda: cf.Gaussian(sigma, scale=scale),
        "mixed-metrics": lambda: cf.Mixture(
            [
                cf.Gaussian(sigma),
                cf.Energy(columns=backwards),
                cf.Laplacian(spread, columns=[0], scale=[0.7]),
                cf.Polynomial(2, scale=scale),
                cf.Matern(2 * sigma),
            ],
            [1, 2, 3, 4, 5],
        ),
        "mixed-bounded": lambda: cf.Mixture(
            [
                cf.Mixture([cf.Gaussian(sigma), cf.Laplacian(spread * width)], columns=backwards),
                cf.RationalQuadratic(sigma, columns=range(width // 3, width)),
                cf.Matern(sigma, nu=0.5),
            ],
            [3, 1, 2],
            scale=scale,
        ),
    }[name]()
