"""Where the tests find the checkout, its recorded traces and the public samples."""

from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
TRACES = TOP / "tests/trace"
# Not part of the repository. Tests that read them skip where they are absent.
SAMPLES = TOP.parent / "shared/samples"
