#!/bin/bash
# Runs the tests. docs/testing.md says what each part covers.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

usage() {
	cat <<-END
		usage: sudo $0 [--long] [PART...] [-- ARGUMENT...]
		  unit          cmocka tests and the simulator, under ASan and UBSan
		  threads       the tests that use threads, under TSan
		  fuzz          every libFuzzer target, briefly
		  differential  request framing, compared with h11
		  system        the installed programs in network namespaces, and the XDP program
		Only when named:
		  package       a sale from the unpacked Debian package, and from a fresh clone
		  guest         the package under systemd in QEMU, on PCI NICs with vfio-pci
		Without a PART, the others run. Arguments after -- go to one part's runner.
		--long makes the seeded tests and the fuzzers run much longer.
	END
}

# configure_sanitized DIRECTORY SANITIZERS
configure_sanitized() {
	need build unit
	configure "$1" --prefix "$PWD/$1/prefix" -Dtests=true -Db_sanitize="$2" \
		-Dbuildtype=debugoptimized -Db_lto=false
}

# run_meson_tests DIRECTORY ARGUMENT...: meson builds only what the chosen tests need.
run_meson_tests() {
	UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 TSAN_OPTIONS=halt_on_error=1 \
		meson test -C "$1" --print-errorlogs --timeout-multiplier "$patience" "${@:2}"
}

test_unit() {
	configure_sanitized build-asan address,undefined
	run_meson_tests build-asan "$@"
}

test_threads() {
	configure_sanitized build-tsan thread
	run_meson_tests build-tsan --suite threads "$@"
}

test_fuzz() {
	need build fuzz
	tests/fuzz/run "$fuzz_seconds" "$@"
}

test_differential() {
	need build differential
	configure_sanitized build-asan address,undefined
	RUSHGATE_TEST_BUILD=build-asan python3 -m pytest -q tests/differential "$@"
}

# Debian's kernel, for a guest. Unpacked, since installing it would change how this machine boots.
unpack_guest_kernel() {
	export RUSHGATE_GUEST_KERNEL=$PWD/build-guest/vmlinuz
	[[ ! -e $RUSHGATE_GUEST_KERNEL ]] || return 0
	local package
	quietly apt-get update
	package=$(apt-cache depends linux-image-cloud-amd64 | sed -n 's/^ *Depends: //p')
	rm -rf build-guest && mkdir build-guest
	(cd build-guest && quietly apt-get download "$package")
	dpkg-deb --fsys-tarfile build-guest/*.deb | tar -xO --wildcards './boot/vmlinuz-*' \
		>build-guest/unpacked
	mv build-guest/unpacked "$RUSHGATE_GUEST_KERNEL"
}

test_system() {
	require_root "making network namespaces"
	need build lab demo system bench
	unpack_guest_kernel
	install_release
	configure_sanitized build-tsan thread
	quietly meson compile -C build-tsan rushgate rushgate-dataplane rushgate-replay manual \
		completion bpf-tests
	quietly meson install -C build-tsan --no-rebuild
	# Labs share nothing, and a test spends half of its time waiting.
	local labs=$(($(nproc) < 4 ? 2 * $(nproc) : 8))
	RUSHGATE_TEST_BUILD=build-tsan RUSHGATE_TSAN_PREFIX=$PWD/build-tsan/prefix \
		python3 -m pytest -q --tb=short --numprocesses $labs "$@"
}

# Once a run, unless RUSHGATE_PACKAGE names one.
build_package() {
	[[ ! -v RUSHGATE_PACKAGE ]] || return 0
	scripts/package.sh
	RUSHGATE_PACKAGE=$(realpath build-package/rushgate_*.deb)
	export RUSHGATE_PACKAGE
}

test_package() {
	require_root "making network namespaces"
	need build lab demo package
	build_package
	python3 -m pytest -q --tb=short tests/package "$@"
}

# The kernel with every driver, unpacked, and irqbalance, which must not run on this machine.
fetch_guest_files() (
	mkdir -p build-pci && cd build-pci
	[[ ! -e usr ]] || return 0
	quietly apt-get update
	quietly apt-get download irqbalance \
		"$(apt-cache depends linux-image-amd64 | sed -n 's/^ *Depends: //p')"
	dpkg-deb --extract linux-image-*.deb kernel
	depmod --basedir kernel "$(ls kernel/lib/modules)"
	rm -rf boot linux-image-*.deb && mv kernel/boot . && mv kernel usr
)

test_guest() {
	require_root "making network namespaces"
	need build lab demo package guest
	fetch_guest_files
	build_package
	RUSHGATE_GUEST_FILES=$PWD/build-pci python3 -m pytest -v --tb=short tests/guest "$@"
}

patience=4 # times meson's timeouts; 0 lifts them
fuzz_seconds=3
parts=()
while (($#)); do
	case $1 in
	unit | threads | fuzz | differential | system | package | guest) parts+=("$1") ;;
	--long) export RUSHGATE_LONG=1 patience=0 fuzz_seconds=600 ;;
	--) shift && break ;;
	-h | --help) usage && exit ;;
	*) usage >&2 && exit 2 ;;
	esac
	shift
done
if (($# && ${#parts[@]} != 1)); then
	usage >&2 && exit 2
fi
if ((${#parts[@]} == 0)); then
	require_root "making network namespaces"
	parts=(unit threads fuzz differential system)
fi

trap return_builds EXIT
for part in "${parts[@]}"; do
	echo "== $part"
	started=$SECONDS
	"test_$part" "$@"
	echo "== $part passed in $((SECONDS - started)) s"
done
