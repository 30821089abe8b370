#!/bin/bash
# A sweep on a Ray cluster that lasts as long as the allocation. Submit it again to resume.
# With Benchgrid's environment active: sbatch cluster/sweep.sbatch sweep.yaml [KEY=VALUE]...
#SBATCH --job-name=benchgrid
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --time=08:00:00
set -euo pipefail

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
head=$(getent ahostsv4 "${nodes[0]}" | awk 'NR == 1 {print $1}')
port=$((20000 + SLURM_JOB_ID % 10000))

# With this file in its home, a Ray head does not ask cloud metadata addresses where it runs.
home=$(mktemp -d)
trap 'rm -rf "$home"' EXIT
find "$HOME" -mindepth 1 -maxdepth 1 ! -name ray_bootstrap_config.yaml -exec ln -s {} "$home" ';'
echo '{}' >"$home/ray_bootstrap_config.yaml"
# This script runs on the first node, and so does the driver. Slurm ends Ray with the job.
HOME=$home ray start --head --node-ip-address="$head" --port="$port" --include-dashboard=false \
    --num-cpus=$((SLURM_CPUS_PER_TASK - 1))
for node in "${nodes[@]:1}"; do
    srun --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" --nodelist="$node" \
        ray start --address="$head:$port" --num-cpus="$SLURM_CPUS_PER_TASK" --block &
done
# A run needs one node with each tool at its start. Later nodes are used as they come.
for _ in $(seq 60); do
    [ "$(ray status --address="$head:$port" 2>/dev/null | grep -c '^ 1 node_')" -ge "${#nodes[@]}" ] && break
    sleep 2
done

# It takes its deadline from SLURM_JOB_END_TIME.
benchgrid run "$@" --address "$head:$port"
