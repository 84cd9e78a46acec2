#!/usr/bin/env bash
# Usage: local/score.sh REF HYP [--details DIR]
set -euo pipefail
# shellcheck source=tools/venv.sh
source "$(dirname "${BASH_SOURCE[0]}")/../tools/venv.sh"
exec "$JSA_ASR_BIN/jsa-asr" score "$@"
