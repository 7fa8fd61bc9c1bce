"""`certify`: an interval for the risk on a target sample."""
