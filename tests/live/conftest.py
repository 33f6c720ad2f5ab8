"""`top` and `watch` are tested on the same clusters as `record`."""

from tests.capture.conftest import _no_inherited_identity, bindir, server

__all__ = ["_no_inherited_identity", "bindir", "server"]
