"""What is said when a command lacks root."""

import pytest

from ckpttrace.record.sudo import NeedsRoot, run_again


@pytest.mark.parametrize("dsn", ["password=secret", "postgresql://me:secret@db/x"])
@pytest.mark.parametrize("no_sudo", ["", "1"])
def test_no_hint_repeats_a_password(monkeypatch, dsn, no_sudo):
    monkeypatch.setattr("sys.argv", ["ckpttrace", "record", "--dsn", dsn])
    monkeypatch.setattr("shutil.which", lambda _: None)
    monkeypatch.setenv("CKPTTRACE_NO_SUDO", no_sudo)
    refusal = NeedsRoot("needs root")
    for hint in (refusal.hint, run_again(refusal).hint):
        assert "secret" not in hint
        assert "~/.pgpass" in hint
