#!/bin/bash
# Unpacks a Debian package into a directory, for one whose installation would start a service.
set -euo pipefail
package=${1:?a package} directory=${2:?a directory}
[ ! -e "$directory/unpacked" ] || exit 0
mkdir -p "$directory"
cd "$directory"
download() { apt-get -qq -o APT::Sandbox::User=root download "$package"; }
download 2>/dev/null || { apt-get -qq update && download; }
dpkg -x ./*.deb .
rm ./*.deb
touch unpacked
