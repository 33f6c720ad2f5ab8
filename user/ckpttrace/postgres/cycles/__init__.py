"""Predict longer checkpoint cycles from the distinct pages of consecutive ones."""
