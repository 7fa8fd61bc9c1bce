"""MMD estimators and two-sample tests, and `Reference` on top of them."""
