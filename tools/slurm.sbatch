#!/usr/bin/env bash
# Two nodes of four GPUs: sbatch tools/slurm.sbatch --recipe librispeech --config conf/librispeech_960h.yaml
# Run ./run.sh --print-config once beforehand to make .venv. If the job is requeued, it resumes from its checkpoint.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --time=24:00:00
#SBATCH --requeue
set -euo pipefail
gpus=4
torchrun="$PWD/.venv/bin/torchrun --nnodes=$SLURM_NNODES --nproc-per-node=$gpus"
rendezvous="--rdzv-backend=c10d --rdzv-endpoint=$(hostname):29500 --rdzv-id=$SLURM_JOB_ID"
exec ./run.sh --ngpu "$gpus" --set "run.launcher=srun $torchrun $rendezvous" "$@"
