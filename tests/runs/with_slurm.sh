#!/usr/bin/env bash
# Runs a command beside a Slurm of one node, which listens on loopback only and ends with the command.
# It has its own key, socket, ports and configuration, so it never meets a Slurm that is installed.
set -euo pipefail
PATH=$PATH:/usr/sbin
for program in munged mungekey slurmctld slurmd sbatch; do
  command -v $program >/dev/null ||
    { echo "$program is missing: apt-get install slurmctld slurmd slurm-client munge" >&2; exit 1; }
done
# Under NoInAddrAny, the daemons and srun listen on the address of the machine's name.
node=$(hostname -s)
address=$(getent ahostsv4 "$(hostname)" | awk 'NR == 1 {print $1}')
[[ $address == 127.* ]] ||
  { echo "$(hostname) is $address, so Slurm would listen beyond loopback. Map it to 127.0.0.1 in /etc/hosts." >&2; exit 1; }

folder=$(mktemp -d)
chmod 755 "$folder"
export SLURM_CONF=$folder/slurm.conf LPAKIT_TEST_SLURM=1
daemons=()
stop() {
  if [[ ${#daemons[@]} == 3 ]]; then
    timeout 5 scancel --me || true
    for _ in {1..20}; do [[ -n $(timeout 5 squeue --noheader) ]] && sleep 1 || break; done
  fi
  kill "${daemons[@]}" 2>/dev/null || true
  wait
  rm -rf "$folder"
}
trap stop EXIT

cat >"$SLURM_CONF" <<CONF
ClusterName=lpakit
SlurmctldHost=$node($address)
SlurmctldPort=26817
SlurmdPort=26818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
# A requeued job waits until its old credential has expired.
AuthInfo=socket=$folder/munge.socket,cred_expire=20
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=sched_interval=2,batch_sched_delay=0
KillWait=2
# The node claims more than it has, so that three jobs run at once.
SlurmdParameters=config_overrides
NodeName=$node NodeAddr=$address CPUs=16 RealMemory=128000
PartitionName=test Nodes=$node Default=YES
CONF

mkdir "$folder/state" "$folder/spool"
mungekey --create --keyfile "$folder/munge.key"
munged --foreground --force --key-file "$folder/munge.key" --socket "$folder/munge.socket" \
  --pid-file "$folder/munge.pid" --seed-file "$folder/munge.seed" 2>"$folder/munge.log" &
daemons+=($!)
for _ in {1..50}; do [[ -S $folder/munge.socket ]] || sleep 0.2; done
for daemon in slurmctld slurmd; do
  $daemon -D -f "$SLURM_CONF" >"$folder/$daemon.log" 2>&1 &
  daemons+=($!)
done
for _ in {1..30}; do
  sleep 1
  kill -0 "${daemons[1]}" || break # its port may be taken
  if [[ $(sinfo --noheader --format %T) == idle ]]; then
    "$@"
    exit
  fi
done
tail "$folder"/*.log >&2
exit 1
