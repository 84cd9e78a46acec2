#!/usr/bin/env bash
# Decode and score an experiment with its saved config: local/decode.sh EXPDIR [--set decode.beam=96 ...]
set -euo pipefail
expdir=${1:?usage: local/decode.sh EXPDIR [options of run.sh]}
shift
[ -f "$expdir/config.yaml" ] || { echo "$expdir: is not an experiment, since it has no config.yaml" >&2; exit 1; }
exec "$(dirname "$0")/../run.sh" --expdir "$expdir" --stage 4 "$@"
