#!/bin/bash
# Builds the Debian package into build-package/, and installs nothing of it.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

(($# == 0)) || fail "this takes no argument"
need build package
trap return_builds EXIT

# From a copy, since dpkg-buildpackage writes into its source and beside it.
rm -rf build-package && mkdir -p build-package/source
tar --create --exclude='./build*' --exclude=./.git . | tar --extract --directory build-package/source
echo "Building the package ..."
(cd build-package/source && quietly dpkg-buildpackage --build=binary --no-sign)
rm -rf build-package/source
ls build-package/rushgate_*.deb
