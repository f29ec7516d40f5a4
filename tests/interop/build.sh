#!/bin/bash
# Builds the peer into a directory. Debian 12's Go is too old for it, so a newer one may be installed there.
set -euo pipefail
out=$(realpath -m "${1:?a directory}")
cd "$(dirname "$0")"
wanted=$(awk '$1 == "go" {print $2}' go.mod)
# From 1.21 on, Go itself fetches the version that a module asks for.
is_new() { [ "$("$1" env GOVERSION 2>/dev/null | cut -d. -f2)" -ge 21 ] 2>/dev/null; }

go=go
is_new go || go=$out/go/bin/go
if ! is_new "$go"; then
    command -v micromamba >/dev/null || { echo "This needs Go $wanted, or micromamba to install it with." >&2; exit 1; }
    micromamba create -qy -p "$out/go" -c conda-forge "go-nocgo>=$wanted"
fi
CGO_ENABLED=0 "$go" build -buildvcs=false -o "$out/peer" .
