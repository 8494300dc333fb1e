#!/bin/sh
# Has BIRD announce the service addresses while Rushgate's /healthz is good, and no longer.
#
#   follow-healthz.sh [URL [BIRD_SOCKET]]
set -u

url=${1:-http://127.0.0.1:9470/healthz}
socket=${2:-/run/bird/bird.ctl}
said=

# At every turn, because a BIRD that has restarted knows nothing of the last.
tell_bird() {
	if birdc -s "$socket" "$1" '"service*"' | grep -q "$1d\$"; then
		outcome="$1d the service routes"
	else
		outcome="cannot $1 the service routes: is BIRD running, with its socket at $socket?"
	fi
	[ "$outcome" = "$said" ] || echo "$outcome"
	said=$outcome
}

is_healthy() {
	curl --disable --fail --silent --noproxy '*' --max-time 1 --output /dev/null "$url"
}

trap 'tell_bird disable' EXIT
trap 'exit 0' HUP INT TERM

while :; do
	# One slow answer is no reason to move every connection.
	if is_healthy || is_healthy; then
		tell_bird enable
	else
		tell_bird disable
	fi
	sleep 0.25
done
