"""`top` and `watch`: capture, analysis and rendering joined on a trace that is still being recorded."""
