"""What `top` and `watch` share: a trace that is read while it is recorded."""
