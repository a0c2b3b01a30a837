#!/bin/sh
# Runs the engine tests on the Docker and Podman of Debian sid, in namespaces that have no way out.
#
#	newer-engines.sh ROOT [TEST FLAG...]
#
# It needs root. ROOT is made with debootstrap if it is not there, from $DEBIAN_MIRROR or debootstrap's
# own default. $ENGINES narrows the run to some of podman, docker and docker-containerd.
set -eu
root=$(realpath -m "$1")
shift
cd "$(dirname "$0")"

packages=docker.io,docker-cli,podman,netavark,aardvark-dns,runc,nftables,iptables,iproute2,procps,busybox-static,python3
[ -e "$root/usr/bin/podman" ] || debootstrap --variant=minbase --include=$packages sid "$root" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
go test -tags real -c -o "$root/real.test" .

# A runtime enters a container's mount namespace at its real root, so a chroot will not do.
enter='
	ip link set lo up
	mount --bind "$0" "$0"
	cd "$0"
	mount -t proc proc proc
	mount --rbind /sys sys
	mount --rbind /dev dev
	mount -t tmpfs tmpfs run
	mkdir -p old
	pivot_root . old
	umount --lazy /old
	mount --make-rshared /
	"$@"'
status=0
for engine in ${ENGINES:-podman docker docker-containerd}; do
	echo "== $engine"
	# These tests call the provider itself, and need no binary.
	unshare --net --mount --pid --fork sh -ec "$enter" "$root" \
		env -i PATH=/usr/sbin:/usr/bin GYM_TEST_ENGINE="$engine" GYM_BINARY=none /real.test -test.run '^TestEngine' "$@" || status=1
done
exit $status
