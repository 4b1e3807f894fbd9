#!/usr/bin/env bash
# Fit each shard in a task of a Slurm job array, then merge the models. No Dask cluster is needed.
#
#     workflows/slurm_shards.sh FOLDER K SHARD...
#
# pca-dask must be on the PATH. sbatch reads SBATCH_PARTITION, SBATCH_TIMELIMIT and the like.
# After a failure, run the same command again: finished shards are skipped, and others resume.
set -euo pipefail
if (($# < 3)); then
    echo "usage: $0 FOLDER K SHARD..." >&2
    exit 2
fi
folder=$(realpath -m "$1") k=$2
shift 2
mkdir -p "$folder/logs"

# Models are known by their shard's number, so the folder serves one list of shards only.
if [[ ! -e $folder/job.txt ]]; then
    printf '%s\n' "$k" "$@" >"$folder/job.txt"
elif ! printf '%s\n' "$k" "$@" | cmp -s - "$folder/job.txt"; then
    echo "$folder is of another K or other shards (see job.txt there). Use a new folder." >&2
    exit 1
fi

array=$(sbatch --parsable --job-name pca-shard --array "1-$#" \
    --output "$folder/logs/shard-%a.log" /dev/stdin "$folder" "$k" "$@" <<'TASK'
#!/usr/bin/env bash
set -euo pipefail
model=$1/shard-$SLURM_ARRAY_TASK_ID k=$2
shift 2
[[ -e $model.zarr ]] ||
    exec pca-dask update "$model.zarr" "${!SLURM_ARRAY_TASK_ID}" -k "$k" --checkpoint "$model.work"
TASK
)

models=()
for ((i = 1; i <= $#; i++)); do models+=("$folder/shard-$i.zarr"); done
sbatch --job-name pca-merge --dependency "afterok:${array%%;*}" --kill-on-invalid-dep yes \
    --output "$folder/logs/merge.log" /dev/stdin "${models[@]}" --out "$folder/model.zarr" <<'TASK'
#!/usr/bin/env bash
exec pca-dask merge "$@"
TASK
