#!/bin/sh
# Runs the benchmarks that match a pattern, cut off from the network where that is possible.
cd "$(dirname "$0")/../.." || exit
offline=
if .ci/offline true 2>/dev/null; then offline=.ci/offline; fi
exec $offline go test -run '^$' -bench "${1:-.}" -benchtime 1x -timeout 1h ./e2e/bench
