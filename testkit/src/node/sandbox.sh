# Runs a shell in new namespaces and cgroups. That shell is process 1 there, and reads its commands from standard input.
# When the input closes, the kernel ends everything in the namespaces, and this script removes the cgroups and the folder.
#
# Arguments: STAGE FOLDER. Each line of FOLDER/cgroups is "CGROUP MOUNT_POINT TYPE OPTIONS", for one hierarchy.
set -eu
stage=$1 folder=$2

remove_all() {
  while read -r cgroup _; do
    # A cgroup is busy for a moment after its last process was killed.
    for _ in {1..100}; do
      if [[ ! -d $cgroup ]] || find "$cgroup" -depth -type d -delete; then break; fi
      sleep 0.2
    done
  done <"$folder/cgroups"
  rm -rf --one-file-system "$folder"
}

case $stage in
supervise)
  trap remove_all EXIT
  trap : HUP INT TERM
  unshare --pid --kill-child bash "$0" join "$folder" || echo "the sandbox has failed"
  # The folder stays for as long as the tests may read its logs.
  cat >/dev/null
  ;;

join)
  # Process 1 joins the cgroups itself, so that it is alone in them.
  while read -r cgroup _ type _; do
    mkdir "$cgroup"
    # In version 1, a new cpuset admits no process until it has CPUs and memory.
    if [[ $type == cgroup && -e $cgroup/cpuset.cpus ]]; then cp "$cgroup"/../cpuset.{cpus,mems} "$cgroup"; fi
    # A cgroup competes like one process. On a busy machine, that is too little for a whole cluster to answer in time.
    if [[ -e $cgroup/cpu.shares ]]; then echo 8192 >"$cgroup/cpu.shares"; fi
    if [[ -e $cgroup/cpu.weight ]]; then echo 800 >"$cgroup/cpu.weight"; fi
    echo $$ >"$cgroup/cgroup.procs"
  done <"$folder/cgroups"
  # This is still the host's /proc, so it has the ID by which the host knows this process.
  read -r host_id _ </proc/self/stat
  echo "$host_id" >"$folder/pid"
  exec unshare --cgroup --ipc --mount --net --uts --propagation private --mount-proc bash "$0" furnish "$folder"
  ;;

furnish)
  [[ $$ == 1 ]] # Anywhere else, what follows would change the host.

  # Of the host's root file system, only the folder can be written.
  mount -n -t tmpfs none /run
  mount --bind "$folder" "$folder"
  mount --bind "$folder/var/lib" /var/lib
  mount --bind "$folder/var/log" /var/log
  mount -o remount,bind,ro /

  umount --recursive --lazy /sys
  mount -t sysfs -o ro none /sys
  mount -t tmpfs none /sys/fs/cgroup
  while read -r _ mount_point type options; do
    mount -t "$type" -o "X-mount.mkdir,$options" "$type" "$mount_point"
  done <"$folder/cgroups"
  # In version 2, a cgroup that hands controllers down can have no processes of its own.
  if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
    mkdir /sys/fs/cgroup/daemons
    echo 1 >/sys/fs/cgroup/daemons/cgroup.procs
    sed 's/[^ ]\+/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
  fi

  # No namespace covers these, and the kubelet insists on setting some of them.
  for part in fs kernel vm; do mount --bind -o ro "/proc/sys/$part" "/proc/sys/$part"; done
  for decoy in $(find "$folder/sysctl" -type f -printf '%P\n'); do
    mount --bind "$folder/sysctl/$decoy" "/proc/sys/$decoy"
  done

  # Volumes need propagation. The mounts were made private first, so none reaches the host.
  mount --make-rshared /
  touch "$folder/furnished"
  exec bash -s
  ;;
esac
