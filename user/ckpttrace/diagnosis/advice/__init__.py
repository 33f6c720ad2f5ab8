"""Propose settings, each with a predicted gain and a price. `advise` and the findings share them."""
