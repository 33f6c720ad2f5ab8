"""Plan how to make recorded writes again on scratch files."""
