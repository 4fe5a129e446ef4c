#!/bin/sh
# Builds the release archives and their checksums.
#
#   [VERSION=v1.2.3] [TARGETS="linux/amd64 darwin/arm64"] e2e/release/dist.sh OUTDIR
set -eu

fail() {
	echo "dist.sh: $1" >&2
	exit 2
}

[ $# -eq 1 ] || fail "usage: [VERSION=v1.2.3] [TARGETS=linux/amd64] dist.sh OUTDIR"
mkdir -p -- "$1"
out=$(CDPATH='' cd -- "$1" && pwd)
CDPATH='' cd -- "$(dirname -- "$0")/../.."

version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo dev)}
case $version in
*[!A-Za-z0-9.+_-]*) fail "the version \"$version\" may hold only letters, digits and .+_-; set VERSION" ;;
esac

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
trap 'exit 130' INT TERM

# An archive must not carry the builder's account: root's tar would restore it.
if tar --version | grep -q GNU; then
	anonymous='--owner=0 --group=0 --numeric-owner'
else
	anonymous='--uid 0 --gid 0 --numeric-owner --no-xattrs'
fi

for target in ${TARGETS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}; do
	os=${target%/*} arch=${target#*/}
	name=operator_${version}_${os}_$arch
	mkdir "$stage/$name"
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -buildvcs=false \
		-ldflags "-s -w -X operator/cli.version=$version" -o "$stage/$name/operator" .
	cp -R README.md docs "$stage/$name"
	[ ! -e LICENSE ] || cp LICENSE "$stage/$name"
	find static/third_party -iname '*licen[cs]e*' -exec cat {} + >"$stage/$name/LICENSE.htmx"
	[ -s "$stage/$name/LICENSE.htmx" ] || fail "htmx's licence is not in static/third_party"
	chmod -R u=rwX,go=rX "$stage/$name"
	# shellcheck disable=SC2086 # several flags
	COPYFILE_DISABLE=1 tar $anonymous -czf "$stage/$name.tar.gz" -C "$stage" "$name"
	echo "$out/$name.tar.gz"
done

cd "$stage"
if command -v sha256sum >/dev/null; then
	sha256sum -- *.tar.gz >SHA256SUMS
else
	shasum -a 256 -- *.tar.gz >SHA256SUMS
fi
mv -- *.tar.gz SHA256SUMS "$out"
echo "$out/SHA256SUMS"
