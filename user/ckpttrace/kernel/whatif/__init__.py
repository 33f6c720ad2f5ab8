"""Predict the requests that the same pages would have made if written in another order."""
