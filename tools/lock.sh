#!/usr/bin/env bash
# Write requirements.lock anew, from the latest releases that pyproject.toml allows. Then run ./run_tests.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"${PYTHON:-python3.15}" -m venv "$scratch"
"$scratch/bin/pip" install --quiet '.[test,benchmarks]' hatchling
{
  echo "# The versions that the launchers install. tools/lock.sh writes this file."
  "$scratch/bin/pip" list --format freeze --exclude jsa-asr --exclude pip
} >requirements.lock
