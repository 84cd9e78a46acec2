#!/usr/bin/env bash
# Every benchmark, on a finished fillets experiment: benchmarks/run.sh [EXPDIR]. Run nothing else meanwhile.
set -euo pipefail
here=$(dirname "$0")
expdir=${1:-exp/fillets}
JSA_ASR_EXTRA="benchmarks"
# shellcheck source=tools/venv.sh
source "$here/../tools/venv.sh"
measure() {
  echo "== $1"
  "$JSA_ASR_BIN/python" "$here/$1.py" "${@:2}"
}
"$JSA_ASR_BIN/jsa-asr" run --expdir "$expdir" --set 'compare=[pseudo_label]' >&2
for name in race commands scoring beam_search epochs transcribe long_recording confidence; do measure "$name" "$expdir"; done
for name in store kills likelihood mixing moving_target; do measure "$name"; done
