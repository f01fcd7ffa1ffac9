#!/bin/sh
# contain.sh ROOT COMMAND...
# Runs a command as a container would: with its own user, PID, mount and network namespaces, and a
# read-only root that has what was put into ROOT and the system's files, but no CUDA Toolkit.
set -eu
if [ $$ != 1 ]; then
    exec unshare --map-root-user --mount --net --pid --kill-child "$0" "$@"
fi
root=$1
shift

mount --bind "$root" "$root"
for name in bin dev etc lib lib64 sys usr; do
    mkdir -p "$root/$name"
    mount --rbind "/$name" "$root/$name"
done
for toolkit in "$root"/usr/local/cuda*; do
    if [ -d "$toolkit" ] && [ ! -L "$toolkit" ]; then
        mount -t tmpfs none "$toolkit"
    fi
done
mkdir -p "$root/proc"
mount -t proc proc "$root/proc"
mount -o remount,bind,ro "$root"
exec unshare --root="$root" "$@"
