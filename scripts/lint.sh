#!/bin/bash
# Checks the form of all C, shell and Python in the repository.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

# Files that are committed or could be, with a NUL after each.
sources() {
	git -c safe.directory="$PWD" ls-files -z --cached --others --exclude-standard -- "$@"
}

need build lint

echo "== clang-format"
sources '*.c' '*.h' | xargs -0 clang-format --dry-run -Werror

echo "== shellcheck"
sources | xargs -0 grep -lZE '^(#!/.*[/ ](ba)?sh$|# shellcheck shell=)' | xargs -0 shellcheck -x

echo "== flake8"
sources '*.py' | xargs -0 flake8

echo "== mypy"
sources '*.py' ':!tests' | xargs -0 mypy --cache-dir=/dev/null

echo "== clang-tidy"
# Configured for its list of compiler commands, and never built.
rm -rf build-lint
CC=clang configure build-lint -Dtests=true -Dbench=true -Dfuzzers=true -Db_lto=false
return_builds
sources '*.c' | xargs -0 -n 4 -P "$(nproc)" clang-tidy --quiet -p build-lint 2>&1 |
	sed '/^[0-9]* warnings\? generated\.$/d'
