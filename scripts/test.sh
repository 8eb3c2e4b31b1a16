#!/bin/sh
# Runs the tests of every module. Arguments go to go test.
cd "$(dirname "$0")/.." || exit
race=-race
if [ "$(go env CGO_ENABLED)" != 1 ]; then
	echo "The race detector needs a C compiler, so the tests run without it." >&2
	race=
fi
exec sh scripts/modules.sh go test $race "$@" ./...
