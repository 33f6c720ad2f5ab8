"""Predict the requests that a checkpoint would have made in another order or under other settings."""
