#!/bin/bash
# Trains on a fleet with a server and two trainers on each node. Ahead of its time limit, or when it
# is preempted, the job saves, goes back into the queue, and later resumes. See docs/slurm.md.
#
#   sbatch deploy/slurm/train.sbatch python examples/python/resumable.py
#
# Submit it from a folder that all nodes share, with rowfleet and python on PATH.

#SBATCH --job-name=rowfleet
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=4
#SBATCH --mem=8G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

# The warning must leave --stop-timeout for the trainers' save, and as much for the servers'.
#SBATCH --signal=B:USR1@300

set -euo pipefail

# A requeued job keeps its id. To go on from an earlier job, set CHECKPOINT_DIR to its folder.
checkpoints=${CHECKPOINT_DIR:-checkpoints-$SLURM_JOB_ID}
mkdir -p "$checkpoints"

# Without exec, the warning would go to this shell and end it.
exec rowfleet launch --num-trainers 2 --stop-timeout 120 \
  --checkpoint-dir "$checkpoints" --keep-checkpoints 2 --restore latest -- "$@"
