#!/usr/bin/env bash
# Holds the namespaces and cgroups of one node until it gets SIGTERM, which ends every process in them.
#
#     boot.sh NAME FOLDER SHARED_DISKS MOUNT_POINT
#
# It writes FOLDER/booted, which holds the id of a process whose namespaces nsenter can join.
set -euo pipefail
name=$1 folder=$2 shared_disks=$3 mount_point=$4
hierarchies=$(grep -v '^0::' /proc/self/cgroup)

if [ $$ != 1 ]; then
  # The node sees these new cgroups as its roots, so two labs on one machine never meet.
  groups=()
  while IFS=: read -r _ controllers own; do
    parent=$(findmnt -fn -t cgroup -O "$controllers" -o TARGET)$own
    groups+=("$(mktemp -d -p "$parent" fleetkeeper-lab-XXXXXX)")
    if [[ $controllers == *cpuset* ]]; then cp "$parent"/cpuset.{cpus,mems} "${groups[-1]}"; fi
  done <<< "$hierarchies"
  power_off() {
    kill -KILL $! || true
    for _ in {1..300}; do
      find "${groups[@]}" -depth -type d -delete 2> /dev/null || true
      [ -n "$(ls -d "${groups[@]}" 2> /dev/null)" ] || break
      sleep 0.1
    done
  }
  trap power_off EXIT
  (
    for group in "${groups[@]}"; do echo $BASHPID > "$group/cgroup.procs"; done
    HOLDER=$BASHPID exec unshare --net --mount --pid --uts --ipc --cgroup --fork --mount-proc --kill-child "$0" "$@"
  ) &
  wait
  exit
fi

# From here on, this is process 1 of the node, and no mount is seen outside it.
echo "$name" > /proc/sys/kernel/hostname
for scratch in /run /var/log /var/lib /mnt; do mount -t tmpfs tmpfs $scratch; done
mkdir /mnt/disks
mount --bind "$folder/disks" /mnt/disks
mount --bind "$shared_disks" "$mount_point"
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
while IFS=: read -r _ controllers _; do
  mkdir "/sys/fs/cgroup/${controllers#name=}"
  mount -t cgroup -o "${controllers/name=/none,name=}" cgroup "/sys/fs/cgroup/${controllers#name=}"
done <<< "$hierarchies"
# The kubelet would write these kernel settings. It finds private copies that already hold what it wants.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  copy=$(mktemp -p /run)
  echo "${setting#*=}" > "$copy"
  mount --bind "$copy" "/proc/sys/${setting%=*}"
done
mount --make-rshared /
echo "$HOLDER" > "$folder/booted"
# Waiting also reaps the processes that containerd leaves to process 1.
while true; do sleep 1d & wait; done
