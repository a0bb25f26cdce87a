import sys

import pytest

from zigzag_plus.cli.main import main


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("zigzag_plus.cli.main._collect_garbage_rarely", lambda: None)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["zigzag-plus", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return call
