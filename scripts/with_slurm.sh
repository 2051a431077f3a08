#!/usr/bin/env bash
# Runs a command beside a real one-node Slurm that listens on loopback only. Needs root.
set -euo pipefail

# Slurm binds to whatever the host name resolves to, so the host is called localhost in a namespace of our own.
if [[ $(hostname) != localhost ]]; then
  exec unshare --uts bash -c 'hostname localhost && exec "$@"' - "$0" "$@"
fi

home=$(mktemp -d)
chmod 755 "$home"
pids=()
finish() {
  ((${#pids[@]} == 0)) || kill "${pids[@]}" 2>/dev/null || true
  wait
  rm -rf "$home"
}
trap finish EXIT

export SLURM_CONF=$home/slurm.conf
printf '%s\n' ClusterName=test 'SlurmctldHost=localhost(127.0.0.1)' SlurmUser=root MailProg=/bin/true \
  CommunicationParameters=NoCtldInAddrAny,NoInAddrAny SlurmctldPort=26817 SlurmdPort=26818 \
  "AuthInfo=socket=$home/socket" "StateSaveLocation=$home" "SlurmdSpoolDir=$home/spool" \
  "SlurmctldPidFile=$home/controller.pid" "SlurmdPidFile=$home/node.pid" \
  ProctrackType=proctrack/linuxproc SelectType=select/cons_tres SelectTypeParameters=CR_CPU \
  SchedulerParameters=batch_sched_delay=0,sched_interval=1 \
  'NodeName=localhost NodeAddr=127.0.0.1 CPUs=2' 'PartitionName=test Nodes=localhost Default=YES State=UP' >"$SLURM_CONF"

# wait_until COMMAND...
wait_until() {
  local attempt
  for ((attempt = 0; attempt < 150; attempt++)); do
    if "$@"; then return; fi
    sleep 0.2
  done
  tail "$home"/*.log >&2
  return 1
}
node_is_idle() { [[ $(sinfo --noheader --format=%t 2>/dev/null) == idle ]]; }

mungekey --create --keyfile="$home/key"
munged --foreground --origin=127.0.0.1 --socket="$home/socket" --key-file="$home/key" --pid-file="$home/munge.pid" \
  --seed-file="$home/seed" &>"$home/munge.log" &
pids+=($!)
wait_until test -S "$home/socket"
slurmctld -D &>"$home/controller.log" &
pids+=($!)
slurmd -D &>"$home/node.log" &
pids+=($!)
wait_until node_is_idle

"$@"
