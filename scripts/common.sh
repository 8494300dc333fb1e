# shellcheck shell=bash
# What the other scripts share. Sourcing it moves to the top of the repository.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Debian's own tools: a Python from elsewhere would not see Debian's modules.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
export PYTHONDONTWRITEBYTECODE=1

fail() {
	echo "$0: $*" >&2
	exit 1
}

require_root() {
	((EUID == 0)) || fail "$1 needs root: run this with sudo"
}

# Shows a command's output only if it fails.
quietly() {
	local output
	output=$("$@" 2>&1) || {
		echo "$output" >&2
		fail "failed: $*"
	}
}

# Debian starts a server as soon as it is installed, and at every boot. The lab runs its own.
install_without_services() (
	local server new_servers=() policy=/usr/sbin/policy-rc.d
	# iwpmd comes with DPDK's RDMA drivers.
	for server in bird haproxy iwpmd nginx prometheus redis-server; do
		[[ -e /etc/init.d/$server ]] || new_servers+=("$server")
	done
	if [[ ! -e $policy ]]; then
		trap 'rm -f "$policy"' EXIT
		printf '#!/bin/sh\nexit 101\n' >"$policy"
		chmod +x "$policy"
	fi
	quietly apt-get update
	DEBIAN_FRONTEND=noninteractive quietly apt-get install --yes --no-install-recommends \
		-o DPkg::Lock::Timeout=300 "$@"
	for server in "${new_servers[@]}"; do
		[[ ! -e /etc/init.d/$server ]] || quietly update-rc.d "$server" disable
	done
)

# need GROUP...: installs what is missing of those groups in packages.txt.
need() {
	local group packages package missing=()
	while read -r group packages; do
		[[ " $* " == *" $group "* ]] || continue
		for package in $packages; do
			[[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>&1) == installed ]] ||
				missing+=("$package")
		done
	done <scripts/packages.txt
	((${#missing[@]})) || return 0
	require_root "installing ${missing[*]}"
	echo "Installing ${missing[*]} ..."
	install_without_services "${missing[@]}"
}

# configure DIRECTORY OPTION...: sets a build directory up, once.
configure() {
	[[ -e $1/build.ninja ]] || quietly meson setup "$@"
}

# Builds the programs as a user would, and installs them inside the build directory.
install_release() {
	export RUSHGATE_PREFIX=$PWD/build-release/prefix
	echo "Building ..."
	configure build-release --prefix "$RUSHGATE_PREFIX" -Dbench=true
	quietly meson install -C build-release
}

# After sudo, the repository's owner can still delete what was built.
return_builds() {
	((EUID != 0)) || find . -maxdepth 1 -name 'build-*' -exec chown -hR --reference=. {} +
}
