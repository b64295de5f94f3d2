import shlex
import sys

import pytest

from hf_agents._cli.app import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def call(line, status=0):
        with pytest.raises(SystemExit) as exit_:
            main(shlex.split(line))
        output = capsys.readouterr()
        assert exit_.value.code == status, output.err
        return output.err if status == 2 else output.out

    return call
