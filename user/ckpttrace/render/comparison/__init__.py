"""Runs side by side. `sheet` and `story` say what is shown, and the other modules lay it out."""
