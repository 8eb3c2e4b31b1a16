#!/bin/sh
# Runs a command in every module of the repository, and fails if it failed in any.
cd "$(dirname "$0")/.." || exit
status=0
for mod in $(find . -name go.mod -not -path '*/testdata/*' | sort -r); do
	echo "== $(dirname "$mod"): $*"
	(cd "$(dirname "$mod")" && "$@") || status=1
done
exit $status
