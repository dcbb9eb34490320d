import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from models import hub_folder, save_tiny_t5

ROOT = Path(__file__).parent.parent

# No test may fall through to the datasets' real host.
os.environ["E2H_DATA_MIRROR"] = "offline:"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("E2H_DATA")
    if not folder:
        pytest.skip("needs the public datasets: set E2H_DATA to their folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def command():
    def run(name, *arguments, env=None, cwd=ROOT):
        return subprocess.run(
            [sys.executable, "-m", f"grid.{name}", *map(str, arguments)],
            env={**os.environ, "PYTHONPATH": str(ROOT), **(env or {})},
            cwd=cwd,
            capture_output=True,
            text=True,
            timeout=300,
        )

    return run


@pytest.fixture(scope="session")
def t5_small():
    return hub_folder("google-t5/t5-small")


@pytest.fixture(scope="session")
def tiny_t5(tmp_path_factory):
    return save_tiny_t5(tmp_path_factory.mktemp("tiny-t5"))
