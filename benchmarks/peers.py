"""The environment of the peers that have no build for Python 3.15. PEERS_PYTHON names the Python that makes it."""

import os
import subprocess
from pathlib import Path

FOLDER = Path(__file__).parents[1] / ".venv" / "peers"
PEERS = [
    "faster-whisper==1.2.1",
    "av<16",
    "flashlight-text==0.0.7",
]  # faster-whisper needs an older av


def peers_python() -> Path:
    python, installed = FOLDER / "bin" / "python", FOLDER / "installed"
    if not installed.exists():
        subprocess.run([os.environ.get("PEERS_PYTHON", "python3.11"), "-m", "venv", "--clear", FOLDER], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS], check=True)
        installed.touch()
    return python
