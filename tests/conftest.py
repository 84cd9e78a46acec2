import os
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

ROOT = Path(__file__).parent.parent


def _run_sh(*arguments, check=True, **options):
    environment = os.environ | {"JSA_ASR_BIN": str(Path(sys.executable).parent), "OMP_NUM_THREADS": "1"}
    command = [ROOT / "run.sh", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, env=environment, **options)
    assert not check or result.returncode == 0, result.stderr
    return result


@pytest.fixture(scope="session")
def run_sh():
    return _run_sh


@pytest.fixture(scope="session")
def smoke(tmp_path_factory):
    """A finished smoke experiment, shared by all tests and workers. Copy it before changing it."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with FileLock(shared / "smoke.lock"):
        if not (shared / "smoke" / "RESULTS.md").exists():
            _run_sh("--recipe", "smoke", "--expdir", shared / "smoke", "--ngpu", "0")
    return shared / "smoke"
