import os

import pytest


@pytest.fixture(autouse=True)
def home(isolated, tmp_path, monkeypatch):
    """An empty home folder with a space in its name, and an environment that leads nowhere else."""
    folder = tmp_path / "my home"
    (folder / "tmp").mkdir(parents=True)
    for name in set(os.environ) - {"PATH", "CI", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in {"HOME": folder, "TMPDIR": folder / "tmp", "HF_HUB_OFFLINE": "1", "LANG": "C.UTF-8"}.items():
        monkeypatch.setenv(name, str(value))
    return folder
