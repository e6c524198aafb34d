#!/usr/bin/env bash
# pack.sh BUILD ARCHIVE: packs the built programs, the toolchain's libraries that they load, and
# this folder's scripts.
set -euo pipefail
build=$1 archive=$2
kit=$(mktemp -d)
trap 'rm -r "$kit"' EXIT

programs=(assay assay_speed assay_products backend_tests engine_tests)
mkdir "$kit/bin" "$kit/lib"
for program in "${programs[@]}"; do
  strip -o "$kit/bin/$program" "$build/$program"
  ldd "$build/$program" | awk '$3 ~ /\/\.env\// {print $3}' | xargs cp -L -t "$kit/lib"
done
strip --strip-debug "$kit"/lib/*
cp "$(dirname "$0")"/{*.py,run.sh} "$kit"
XZ_OPT="-1 -T0" tar -cJf "$archive" -C "$kit" .
du -h "$archive"
