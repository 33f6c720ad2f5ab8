"""The flight recorder and the metrics of `ckpttrace watch`."""
