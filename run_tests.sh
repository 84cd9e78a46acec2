#!/usr/bin/env bash
# Lint, check types and imports, and run the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")"
JSA_ASR_EXTRA="test"
# shellcheck source=tools/venv.sh
source tools/venv.sh
export JSA_ASR_BIN
"$JSA_ASR_BIN/ruff" check .
"$JSA_ASR_BIN/ruff" format --check .
"$JSA_ASR_BIN/shellcheck" --external-sources ./*.sh .ci/run {benchmarks,local,tools}/*.sh tools/slurm.sbatch
"$JSA_ASR_BIN/lint-imports" --no-logo
"$JSA_ASR_BIN/mypy"
OMP_NUM_THREADS=1 exec "$JSA_ASR_BIN/pytest" --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
