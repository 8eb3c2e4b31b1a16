#!/bin/sh
# Makes every nested module require the root at HEAD. Users' builds ignore our replace lines, so run this,
# and commit the result, whenever a contrib module needs something new from the root.
set -e
cd "$(dirname "$0")/.."
root=$(go list -m)
version=v0.0.0-$(TZ=UTC git log -1 --abbrev=12 --date=format-local:%Y%m%d%H%M%S --format=%cd-%h)
for mod in $(git ls-files '*/go.mod'); do
	go mod edit -require "$root@$version" "$mod"
done
sh scripts/modules.sh go mod tidy
