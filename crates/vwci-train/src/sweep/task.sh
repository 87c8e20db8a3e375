#!/bin/bash
# One task of a `vwci sweep` job array. Arguments: the sweep's folder, the number of tasks in
# the arrays before this one, then flags for `vwci train`.
sweep=$1
line=$(($2 + SLURM_ARRAY_TASK_ID))
shift 2
# The task is on this node's own cluster, whichever ones it was offered to.
unset SLURM_CLUSTERS
name=$(sed -n "${line}p" "$sweep/slurm/tasks.txt")
log=$sweep/logs/$name.log
run=$sweep/runs/$name
saved() { cksum "$run/checkpoint.safetensors" 2>/dev/null; }
saved_before=$(saved)

# Slurm sends USR1 shortly before the time limit. It sends TERM to pre-empt or cancel, and then
# requeues the task itself if it should.
trap 'out_of_time=1 stopped=1; kill -TERM "$trainer"' USR1
trap 'stopped=1; kill -TERM "$trainer"' TERM
"$sweep/slurm/vwci" train "$@" --config "$sweep/recipes/$name.toml" --out "$run" >/dev/null 2>>"$log" &
trainer=$!
# A trapped signal ends `wait` early, while the run is still saving.
while wait "$trainer"; status=$?; kill -0 "$trainer" 2>/dev/null; do :; done

if [ -e "$run/metrics.json" ]; then
  exit 0
elif [ -n "$out_of_time" ] && [ "$(saved)" != "$saved_before" ]; then
  scontrol requeue "${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}"
elif [ -n "$out_of_time" ]; then
  echo "error: time ran out before the first step; raise --time" >>"$log"
elif [ -z "$stopped" ] && [ "$status" -gt 128 ] && [ "$status" -ne 143 ]; then
  echo "error: the process ended with signal $((status - 128))" >>"$log"
fi
exit "$status"
