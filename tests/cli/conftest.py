import pytest

from mdjl_cli.cli.main import main


@pytest.fixture(autouse=True)
def change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def mdjl(capsys):
    """Return a function that runs a command in this process, asserts its status and returns its output."""

    def run_command(*arguments, status=0):
        actual_status = main([str(argument) for argument in arguments])
        output = "".join(capsys.readouterr())
        assert actual_status == status, output
        assert "Traceback" not in output
        return output

    return run_command
