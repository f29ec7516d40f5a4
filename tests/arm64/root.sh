#!/bin/bash
# Unpacks Debian's arm64 packages into a directory, to build against and to be the guest's root. The host's own list of
# architectures stays as it is, and none of the packages' scripts run.
set -euo pipefail
root=${1:?a directory}
shift
[ "$(cat "$root/packages" 2>/dev/null)" != "$*" ] || exit 0

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state"/{lists,cache/archives}/partial
touch "$state/status"
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o APT::Sandbox::User=root
    -o "Dir::State::Lists=$state/lists" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state/cache")
echo "Fetching for arm64: $*"
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends "$@" >/dev/null

rm -rf "$root"
mkdir -p "$root"/{usr/{bin,sbin,lib,local},dev,proc,sys,run,tmp,var/tmp,etc}
ln -s usr/{bin,sbin,lib} "$root"
for package in "$state"/cache/archives/*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C "$root"
done
# The linker would follow these out of the directory.
find "$root/usr/lib" -type l -lname '/*' | while read -r link; do ln -sfnr "$root$(readlink "$link")" "$link"; done
printf '%s\n' root:x:0:0::/:/bin/bash nobody:x:65534:65534::/:/bin/false >"$root/etc/passwd"
printf '%s\n' root:x:0: nogroup:x:65534: >"$root/etc/group"
depmod -b "$root" "$(ls "$root/lib/modules")"
echo "$*" >"$root/packages"
touch "$root/ready"
