#!/usr/bin/env bash
# Train, decode and score: ./run.sh --help
set -euo pipefail
# shellcheck source=tools/venv.sh
source "$(dirname "$0")/tools/venv.sh"
exec "$JSA_ASR_BIN/jsa-asr" run "$@"
