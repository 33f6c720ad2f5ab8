"""The screen of `ckpttrace top`."""
