# shellcheck shell=bash
# Sourced by the launchers: makes .venv on first use, installs again when pyproject.toml changes, and sets
# JSA_ASR_BIN. Set PYTHON to choose the interpreter, or JSA_ASR_BIN to use an environment of your own.
if [ -z "${JSA_ASR_BIN:-}" ]; then
  root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
  JSA_ASR_BIN=$root/.venv/bin
  installed=$root/.venv/installed${JSA_ASR_EXTRA:+-$JSA_ASR_EXTRA}.toml
  if [ ! -f "$installed" ] || [ "$(<"$installed")" != "$(<"$root/pyproject.toml")" ]; then
    echo "Installing jsa-asr into $root/.venv; the first time takes some minutes." >&2
    python=${PYTHON:-python3}
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11) and "jsa-asr needs Python 3.11 or newer; set PYTHON")'
    [ -x "$JSA_ASR_BIN/pip" ] || "$python" -m venv "$root/.venv"
    "$JSA_ASR_BIN/python" -m pip install --quiet --editable "$root${JSA_ASR_EXTRA:+[$JSA_ASR_EXTRA]}" >&2
    cp "$root/pyproject.toml" "$installed"
    cp "$root/pyproject.toml" "$root/.venv/installed.toml"
  fi
fi
