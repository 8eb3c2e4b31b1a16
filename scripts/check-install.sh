#!/bin/sh
# Installs each public module, as committed, into an outside program and runs that: first from this
# repository's git URL, and then from the module zips alone. It follows docs/installing.md.
set -eu
cd "$(dirname "$0")/.."
repo=$PWD root=$(go list -m)
pinned=$(go -C contrib/otel list -m -f '{{.Version}}' "$root")
if [ "$(git rev-parse --is-shallow-repository 2>/dev/null)" != false ] || [ "$(git rev-list --count HEAD)" = 1 ]; then
	echo "Skipped: installing $pinned needs the repository's history." >&2
	exit
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
GOPROXY="file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"
# The sums of the dependencies were checked on their way into that cache.
export GOPROXY GOSUMDB=off GOWORK=off GOFLAGS='-modcacherw -trimpath'

install() { # the way, and the module
	echo "== $2, from $1"
	cd "$(mktemp -d "$work/program.XXXXXX")"
	go mod init outside 2>/dev/null
	go get "$2" 2>get.log || { cat get.log >&2 && exit 1; }
	if [ "$2" = "$root" ]; then
		sed -n '/^package main$/,/^}$/p' "$repo/README.md" >main.go
		go mod tidy 2>/dev/null
		[ "$(go run .)" = "42 <nil>" ]
		[ "$(go mod graph | grep '^outside ' | grep -cv ' go@\| toolchain@')" = 1 ]
	else
		printf 'package main\nimport _ "%s"\nfunc main() {}\n' "$2" >main.go
		go run .
	fi
}

install_all() {
	for module in "" /contrib/configfile /contrib/prometheus /contrib/otel /contrib/jetstream; do
		install "$1" "$root$module"
	done
}

(
	export GOMODCACHE="$work/git" GOPRIVATE="$root"
	export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$repo.insteadOf" GIT_CONFIG_VALUE_0="https://$root"
	install_all git
)
(
	export GOMODCACHE="$work/zip" GOPROXY="file://$work/git/cache/download"
	install_all zips
)
