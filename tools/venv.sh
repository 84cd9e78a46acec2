# shellcheck shell=bash
# Sourced by the launchers: makes .venv on first use, installs again when the dependencies change, and sets
# JSA_ASR_BIN. Set PYTHON to choose the interpreter, or JSA_ASR_BIN to use an environment of your own.
if [ -z "${JSA_ASR_BIN:-}" ]; then
  root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
  JSA_ASR_BIN=$root/.venv/bin
  installed=$root/.venv/installed${JSA_ASR_EXTRA:+-$JSA_ASR_EXTRA}.txt
  wanted=$(cat "$root/pyproject.toml" "$root/requirements.lock")
  if [ ! -f "$installed" ] || [ "$(<"$installed")" != "$wanted" ]; then
    echo "Installing jsa-asr into $root/.venv; the first time takes some minutes." >&2
    recent='import sys; sys.exit(sys.version_info < (3, 15) and "jsa-asr needs Python 3.15 or newer; set PYTHON")'
    if ! { [ -x "$JSA_ASR_BIN/pip" ] && "$JSA_ASR_BIN/python" -c "$recent" 2>/dev/null; }; then
      python=${PYTHON:-$(command -v python3.15 || echo python3)}
      "$python" -c "$recent"
      "$python" -m venv --clear "$root/.venv"
    fi
    lock=$root/requirements.lock
    "$JSA_ASR_BIN/python" -m pip install --quiet --constraint "$lock" --build-constraint "$lock" \
      --editable "$root${JSA_ASR_EXTRA:+[$JSA_ASR_EXTRA]}" >&2
    echo "$wanted" | tee "$installed" >"$root/.venv/installed.txt"
  fi
fi
