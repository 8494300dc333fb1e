#!/bin/bash
# Runs a sale in a sealed lab, through a fresh build or the installation in RUSHGATE_PREFIX.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

usage() {
	cat <<-END
		usage: sudo $0 [--driver dpdk|xdp] [--https] [--keep] | --remove LAB
		  --driver      the port's driver; dpdk by default
		  --https       sell over HTTPS, with a certificate made for this one lab
		  --keep        leave the lab running after the sale, and print commands to try
		  --remove LAB  remove a lab that was kept
	END
}

check_options() {
	while (($#)); do
		case "$1 ${2:-}" in
		"--driver dpdk" | "--driver xdp") shift 2 ;;
		"--https "* | "--keep "*) shift ;;
		*) usage >&2 && exit 2 ;;
		esac
	done
}

case "$#:$*" in
"2:--remove "*) ;;
1:-h | 1:--help) usage && exit ;;
*) check_options "$@" ;;
esac

require_root "making network namespaces"
if [[ ${1:-} != --remove ]]; then
	if [[ -v RUSHGATE_PREFIX ]]; then
		need lab demo
	else
		need build lab demo
		install_release
		return_builds
	fi
fi
exec python3 -m lab.demo "$@"
