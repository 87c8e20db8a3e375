#!/usr/bin/env bash
# Runs a sweep through a real one-node Slurm on loopback, with one task requeued as if pre-empted and
# one as if out of time, and compares its figures and weights with the local executor's.
#
#   tests/slurm/check.sh path/to/vwci
#
# It must run as root, and installs Debian's slurm-wlm and munge if they are missing. Its daemons,
# keys and state are its own, and end with it.
set -euo pipefail
vwci=$(realpath "${1:?give the vwci binary}")

if ! command -v slurmctld >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends slurm-wlm munge >/dev/null
fi

work=$(mktemp -d)
daemons=()
finish() {
  status=$?
  [ "$status" = 0 ] || tail -n 15 "$work"/*.log "$work"/*/*/logs/* >&2 || true
  scancel --me 2>/dev/null || true
  kill "${daemons[@]}" 2>/dev/null || true
  wait
  rm -rf "$work"
  exit "$status"
}
export SLURM_CONF=$work/slurm.conf
trap finish EXIT

# Polls a command for up to five minutes.
await() {
  for _ in $(seq 3000); do
    if "$@" >/dev/null 2>&1; then return; fi
    sleep 0.1
  done
  echo "gave up waiting for: $*" >&2
  return 1
}

chmod 755 "$work"
mkdir "$work/state" "$work/spool"
host=$(hostname -s)
cat >"$SLURM_CONF" <<CONF
ClusterName=check
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$work/munge.socket,cred_expire=5
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
MailProg=/bin/true
NodeName=$host NodeAddr=127.0.0.1 CPUs=2
PartitionName=other Nodes=$host State=DOWN Default=YES
PartitionName=chosen Nodes=$host
CONF
mungekey --create --keyfile "$work/munge.key"
munged --foreground --force --key-file "$work/munge.key" --socket "$work/munge.socket" \
  --pid-file "$work/munge.pid" --seed-file "$work/munge.seed" 2>"$work/munged.log" &
daemons+=($!)
await test -S "$work/munge.socket"
slurmctld -D 2>"$work/slurmctld.log" &
daemons+=($!)
slurmd -D -N "$host" 2>"$work/slurmd.log" &
daemons+=($!)
await sh -c 'sinfo --noheader --partition chosen --format %t | grep -qx idle'

project=$work/"it's a \"100%a\" \$(folder)"
mkdir "$project"
cd "$project"
cat >grid.toml <<GRID
train-size = 400
test-size = 200
width = 0.125
epochs = 20
loss = "vwci"
seed = [0, 1]
GRID
sweep=("$vwci" sweep grid.toml --threads 1 --json)
slurm=(--out "on slurm" --executor slurm --partition chosen --time 30)

"${sweep[@]}" "${slurm[@]}" >/dev/null
job=$(cat "on slurm/slurm/job.txt")
log() { echo "on slurm/logs/$(sed -n "$1p" "on slurm/slurm/tasks.txt").log"; }
await grep -q ': epoch 2/' "$(log 1)"
scontrol requeue "${job}_1"
await grep -q ': epoch 2/' "$(log 2)"
scancel --batch --signal=USR1 "${job}_2"

# The same command must find the array in the queue, and not submit another.
"${sweep[@]}" "${slurm[@]}" --wait >slurm.json
[ "$(cat "on slurm/slurm/job.txt")" = "$job" ]
"${sweep[@]}" --out here --jobs 2 >local.json

for task in 1 2; do
  grep 'saved and stopped' "$(log "$task")"
  grep 'resuming after epoch' "$(log "$task")"
done
cmp "on slurm/summary.csv" here/summary.csv
for run in here/runs/*; do
  cmp "$run/model.safetensors" "on slurm/${run#here/}/model.safetensors"
done
cat here/summary.csv
echo "Slurm and the local executor agree."
