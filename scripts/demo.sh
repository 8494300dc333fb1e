#!/bin/bash
# Runs a sale in a sealed lab, through a fresh build or the installation in RUSHGATE_PREFIX.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

usage() {
	cat <<-END
		usage: sudo $0 [--driver dpdk|xdp] [--keep] | --remove LAB
		  --driver      the port's driver; dpdk by default
		  --keep        leave the lab running after the sale, and print commands to try
		  --remove LAB  remove a lab that was kept
	END
}

case "$#:$*" in
0: | 1:--keep | "2:--remove "*) ;;
"2:--driver "* | "3:--driver "*" --keep" | "3:--keep --driver "*)
	[[ " $* " =~ " --driver "(dpdk|xdp)" " ]] || { usage >&2 && exit 2; }
	;;
1:-h | 1:--help) usage && exit ;;
*) usage >&2 && exit 2 ;;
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
