#!/bin/bash
# Prepares a box for Rushgate, and undoes that. It is installed as rushgate-prepare, so it stands alone.
set -euo pipefail
shopt -s nullglob
export LC_ALL=C

usage() {
	cat <<-END
		usage: ${0##*/} status [--lcores LIST]
		       ${0##*/} apply --lcores LIST [OPTION...]
		       ${0##*/} revert [--dry-run]
		  --lcores LIST    the CPUs of dataplane.lcores, like 2,3 or 2-5
		  --vfio DEVICE    bind this NIC to vfio-pci: a PCI address or an interface; may repeat
		  --nic INTERFACE  give this kernel interface a queue for each lcore, and spread their
		                   IRQs over the other CPUs; may repeat
		  --hugepages MB   of 2 MB pages, on each NUMA node; default: 1024; 0 for none
		  --force          even for the interface of a default route or an SSH session, or for
		                   over three quarters of a node's memory
		  --dry-run        print the changes, and make none
		  --root DIR       for tests: use DIR/sys, DIR/proc and so on, and the tools in DIR/bin
		Every change lasts until revert or a reboot.
	END
}

fail() {
	echo "${0##*/}: $*" >&2
	exit 1
}

misuse() {
	echo "${0##*/}: $*" >&2
	usage >&2
	exit 2
}

# tool NAME ARGUMENT...: whatever asks or changes the kernel, other than through a file.
tool() {
	"${root:+$root/bin/}$1" "${@:2}"
}

# The first line of a file, or nothing.
value_of() {
	local line=
	[[ ! -r $1 ]] || read -r line <"$1" || true
	echo "$line"
}

# The last part of where a link leads, or nothing.
link_name() {
	[[ ! -L $1 ]] || basename "$(readlink "$1")"
}

# Sets of CPUs. One is held as rising numbers with a space between them.

# From the kernel's notation, like 0-3,8.
cpus_parse() {
	local part cpu found=()
	for part in ${1//,/ }; do
		[[ $part == [0-9]* ]] || continue
		for ((cpu = 10#${part%-*}; cpu <= 10#${part#*-}; cpu++)); do
			found[cpu]=$cpu
		done
	done
	echo "${found[*]}"
}

# cpus_outside SET OTHER and cpus_inside SET OTHER
cpus_outside() {
	local cpu kept=()
	for cpu in $1; do
		[[ " $2 " == *" $cpu "* ]] || kept+=("$cpu")
	done
	echo "${kept[*]}"
}

cpus_inside() {
	cpus_outside "$1" "$(cpus_outside "$1" "$2")"
}

cpus_in_file() {
	cpus_parse "$(value_of "$1")"
}

# A mask is hexadecimal, with a comma after every 32 bits.
cpus_from_mask() {
	local digits=${1//,/} cpu found=()
	for ((cpu = 0; cpu < 4 * ${#digits}; cpu++)); do
		((!(16#${digits:${#digits} - 1 - cpu / 4:1} >> cpu % 4 & 1))) || found+=("$cpu")
	done
	echo "${found[*]}"
}

cpus_to_mask() {
	local cpu word words=(0) mask=
	for cpu in $1; do
		words[cpu / 32]=$((${words[cpu / 32]:-0} | 1 << cpu % 32))
	done
	for ((word = ${1##* } / 32; word >= 0; word--)); do
		mask+=$(printf ',%08x' "${words[word]:-0}")
	done
	echo "${mask#,}"
}

# The set without the lcores or, if none is left, the CPUs that do the housekeeping.
cpus_spared() {
	local left
	left=$(cpus_inside "$1" "$others")
	echo "${left:-$housekeeping}"
}

# Changes. The journal has a line for each: how to undo it, what it was made to, and the old value.

# Says what is about to change. Fails in a dry run, where it must not.
will() {
	changes=$((changes + 1))
	echo "${dry_run:+would }$*"
	[[ -z $dry_run ]]
}

note() {
	echo "note: $*"
}

problem() {
	echo "${0##*/}: $*" >&2
	problems=$((problems + 1))
}

# remember KIND TARGET [OLD]: only the first value of a target is the one to go back to.
remember() {
	local key="$1"$'\t'"$2"$'\t' entries
	read -rd '' entries <"$journal" || true
	[[ $entries$'\t' == *"$key"* ]] || echo "$key${3:-}" >>"$journal"
}

# set_file FILE VALUE: fails if the kernel refuses.
set_file() {
	local old=
	read -r old <"$1" || true
	if [[ -z $dry_run ]]; then
		{ echo "$2" >"$1"; } 2>/dev/null || return
		remember file "${1#"$root"}" "$old"
	fi
	will "set ${1#"$root"} to $2 (from $old)" || true
}

# Hugepages.

pools_by_node() {
	local pool pools=("$root"/sys/devices/system/node/node*/hugepages/hugepages-2048kB)
	((${#pools[@]})) || pools=("$root/sys/kernel/mm/hugepages/hugepages-2048kB")
	for pool in "${pools[@]}"; do
		grep -qs 'MemTotal: *0 kB' "$pool/../../meminfo" || echo "$pool"
	done
}

node_of_pool() {
	[[ $1 =~ /node([0-9]+)/hugepages/ ]] && echo "${BASH_REMATCH[1]}" || echo 0
}

hugepage_mount() {
	awk '$3 == "hugetlbfs" { print $2; exit }' "$root/proc/mounts"
}

# The kernel would hand over all that it can, and then kill programs for want of memory.
check_hugepages() {
	local pool memory
	[[ -z $force ]] || return 0
	while read -r pool; do
		memory=$(grep -hs MemTotal "$pool/../../meminfo" "$root/proc/meminfo" |
			awk 'NR == 1 { print int($(NF - 1) / 1024) }') || true
		[[ -z $memory ]] || ((hugepage_megabytes <= memory * 3 / 4 ||
			hugepage_megabytes <= 2 * 10#0$(value_of "$pool/nr_hugepages"))) ||
			fail "node $(node_of_pool "$pool") has $memory MB, too little for" \
				"$hugepage_megabytes MB of hugepages: lower --hugepages, or add --force"
	done < <(pools_by_node)
}

# Never lowers a pool: another program may count on it.
reserve_hugepages() {
	local pool pools pages=$(((hugepage_megabytes + 1) / 2))
	((pages)) || return 0
	mapfile -t pools < <(pools_by_node)
	for pool in "${pools[@]}"; do
		(($(value_of "$pool/nr_hugepages") + 0 < pages)) || continue
		set_file "$pool/nr_hugepages" $pages || true
		[[ $dry_run ]] || (($(value_of "$pool/nr_hugepages") + 0 >= pages)) ||
			problem "node $(node_of_pool "$pool") gave $(value_of "$pool/nr_hugepages")" \
				"of $pages hugepages: ask for fewer, or run this soon after a reboot"
	done
	if [[ -z $(hugepage_mount) ]] && will "mount hugetlbfs on /dev/hugepages"; then
		mkdir -p "$root/dev/hugepages"
		tool mount -t hugetlbfs -o pagesize=2M nodev "$root/dev/hugepages"
		remember mount /dev/hugepages
	fi
}

# Interfaces that the box cannot do without.

# An interface, and those that it rests on if it is a bond, bridge or VLAN.
with_lower() {
	local lower
	echo "$1"
	for lower in "$root/sys/class/net/$1"/lower_*; do
		with_lower "${lower##*/lower_}"
	done
}

# Reads routes or addresses as `ip` prints them.
label_devices() {
	local device
	awk '{ for (i = 1; i < NF; i++) if ($i == "dev") print $(i + 1) }' |
		while read -r device; do with_lower "$device"; done | sed "s/\$/ $1/"
}

# Our address and the peer's. sudo drops SSH_CONNECTION, so the sockets are looked at too.
ssh_sessions() {
	awk '{ gsub(/::ffff:|%[^ ]*/, "") } NF == 4 { print $3, $1 }' <<<"${SSH_CONNECTION:-}"
	tool ss --no-header --tcp --numeric --processes state established |
		awk '/"(sshd|sshd-session|dropbear)"/ || $3 ~ /:22$/ { print $3, $4 }' |
		sed -E 's/:[0-9]+( |$)/\1/g; s/[][]|::ffff:|%[^ ]*//g'
}

# Lines of an interface and what it carries.
lifelines() {
	local family own peer sessions
	for family in -4 -6; do
		tool ip -oneline $family route show table all default |
			label_devices "the default route" || return
	done
	# The kernel does not show which of its bridges rests on which port.
	label_devices "a bridge of Open vSwitch" <<<"dev ovs-system"
	sessions=$(ssh_sessions) || return
	while read -r own peer; do
		[[ $own ]] || continue
		{
			tool ip -oneline address show to "$own" | awk '{ print "dev", $2 }'
			tool ip -oneline route get "$peer" from "$own" 2>/dev/null || true
		} | label_devices "an SSH session"
	done <<<"$sessions"
}

# guard INTERFACE CONSEQUENCE
guard() {
	local all carried
	[[ -z $force ]] || return 0
	all=$(lifelines) || fail "cannot tell whether $1 is in use: install iproute2, or add --force"
	carried=$(awk -v name="$1" '$1 == name { $1 = ""; print; exit }' <<<"$all")
	[[ -z $carried ]] || fail "$1 carries$carried, and $2: choose another, or add --force"
}

# PCI devices.

# virtio puts a device of its own between the two.
interfaces_of() {
	local path
	for path in "$pci/devices/$1"/net/* "$pci/devices/$1"/virtio*/net/*; do
		echo "${path##*/}"
	done
}

pci_address_of() {
	local device
	for device in "$pci"/devices/*; do
		[[ $'\n'$(interfaces_of "${device##*/}")$'\n' != *$'\n'"$1"$'\n'* ]] ||
			echo "${device##*/}"
	done
}

# A NIC that is bound has lost its interface's name, which the journal keeps for a second run.
resolve_device() {
	local address=${1,,}
	[[ ! $address =~ ^[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$ ]] || address=0000:$address
	[[ $address =~ ^[0-9a-f]{4,5}: ]] || address=$(pci_address_of "$1")
	if [[ -z $address && -r $journal ]]; then
		address=$(awk -F '\t' -v name="$1" '$1 == "name" && $2 == name { print $3 }' "$journal")
	fi
	[[ $address && -d $pci/devices/$address ]] ||
		fail "$1 is no PCI device, nor the interface of one: \`${0##*/} status\` lists them"
	echo "$address"
}

check_device() {
	local device=$pci/devices/$1 driver interface other
	driver=$(link_name "$device/driver")
	[[ $(value_of "$device/class") == 0x02* ]] || fail "$1 is not a network card: check the address"
	[[ $driver != mlx* ]] || fail "DPDK drives $1 through $driver, as it is: leave out --vfio"
	[[ -e $device/iommu_group ]] ||
		fail "$1 is behind no IOMMU: turn on VT-d or AMD-Vi in the firmware, and boot with" \
			"intel_iommu=on iommu=pt; or use \`driver: xdp\`"
	for interface in $(interfaces_of "$1"); do
		guard "$interface" "the kernel would lose it"
	done
	for interface in "$device"/virtfn*/net/*; do
		guard "${interface##*/}" "as a virtual function of $1 it would vanish"
	done
	for other in "$device"/iommu_group/devices/*; do
		other=${other##*/}
		driver=$(link_name "$pci/devices/$other/driver")
		[[ " ${devices[*]} " == *" $other "* || $driver =~ ^(|vfio-pci|pcieport|pci-stub)$ ]] ||
			fail "$1 shares its IOMMU group with $other, which $driver drives: give that" \
				"to --vfio too, or move the card to another slot"
	done
}

# rebind ADDRESS OVERRIDE: without an override, the device gets its usual driver.
rebind() {
	local device=$pci/devices/$1
	echo "$2" >"$device/driver_override"
	[[ ! -L $device/driver ]] || echo "$1" >"$device/driver/unbind"
	echo "$1" >"$pci/drivers_probe" || true
	tool udevadm settle || true
}

bind_device() {
	local device=$pci/devices/$1 driver interface override
	driver=$(link_name "$device/driver")
	[[ $driver != vfio-pci ]] || return 0
	will "bind $1 to vfio-pci (from ${driver:-no driver})" || return 0
	[[ -d $pci/drivers/vfio-pci ]] || tool modprobe vfio-pci ||
		fail "cannot load vfio-pci: install kmod, and a kernel that has that module"
	for interface in $(interfaces_of "$1"); do
		remember name "$interface" "$1"
	done
	override=$(value_of "$device/driver_override")
	override=${override#(null)}
	remember driver "$1" "$override"
	rebind "$1" vfio-pci
	if [[ $(link_name "$device/driver") != vfio-pci ]]; then
		rebind "$1" "$override"
		problem "vfio-pci refused $1, which has its own driver back: see \`dmesg\`"
	fi
}

# give_back ADDRESS OVERRIDE
give_back() {
	local device=$pci/devices/$1
	[[ -d $device ]] || return 0
	[[ $dry_run ]] || echo "$2" >"$device/driver_override"
	# One that has a driver of the kernel's again may be in use, and an unbind would cut it off.
	[[ $(link_name "$device/driver") =~ ^(|vfio-pci)$ ]] || return 0
	will "give $1 back to the kernel, without its addresses" || return 0
	rebind "$1" "$2"
	[[ $(link_name "$device/driver") != vfio-pci ]] || return
	[[ -L $device/driver ]] || note "no driver has taken $1: load its module with \`modprobe\`"
}

# The kernel would make an unbind wait for as long as the device is open.
is_open() {
	local group
	group=$(link_name "$pci/devices/$1/iommu_group")
	[[ $(find "$root"/proc/[0-9]*/fd /dev/null -maxdepth 1 -lname "/dev/vfio/$group" 2>/dev/null) ]]
}

# Queues and IRQs.

# The most queues that an interface can have, and those that it has. Nothing if it cannot say.
queue_counts() {
	tool ethtool --show-channels "$1" 2>/dev/null |
		awk '$1 == "Combined:" && $2 > 0 { printf "%s ", $2 }' || true
}

queues_wanted() {
	local most _ count
	read -r most _ <<<"$(queue_counts "$1")"
	count=$(wc -w <<<"$lcores")
	echo $((${most:-0} < count ? ${most:-0} : count))
}

queues_now() {
	local _ count
	read -r _ count <<<"$(queue_counts "$1")"
	echo "${count:-0}"
}

check_nic() {
	[[ -d $root/sys/class/net/$1 && $1 != */* ]] || fail "there is no interface $1: see \`ip link\`"
	[[ " ${devices[*]} " != *" $(pci_address_of "$1") "* || ${#devices[@]} == 0 ]] ||
		fail "$1 is given to both --vfio and --nic: keep one"
	(($(queues_wanted "$1") == $(queues_now "$1"))) ||
		guard "$1" "a change to its queues resets its link"
}

set_queues() {
	local now wanted
	now=$(queues_now "$1") wanted=$(queues_wanted "$1")
	((now != wanted)) && will "set the queues of $1 to $wanted (from $now)" || return 0
	if tool ethtool --set-channels "$1" combined "$wanted"; then
		remember queues "$1" "$now"
	else
		problem "$1 refused $wanted queues: stop any gateway that uses it, and try again"
	fi
}

# set_irq NUMBER CPUS
set_irq() {
	local file=$root/proc/irq/$1/smp_affinity_list now
	read -r now <"$file" || return 0
	[[ $now == "$2" ]] || set_file "$file" "${2// /,}" || unmoved+=("$1")
}

# Found by device, not by name: virtio's are not named after the interface.
irqs_of() {
	local irq
	for irq in "$pci/devices/$(pci_address_of "$1")"/msi_irqs/*; do
		[[ ! -d $root/proc/irq/${irq##*/} ]] || echo "${irq##*/}"
	done | sort -n
}

spread_irqs() {
	local irq near choices turn=0
	[[ $(irqs_of "$1") ]] ||
		note "$1 has no IRQs to spread; for a bond, bridge or VLAN, name the NICs under it"
	near=$(cpus_in_file "$pci/devices/$(pci_address_of "$1")/local_cpulist")
	near=$(cpus_inside "$near" "$housekeeping")
	read -ra choices <<<"${near:-$housekeeping}"
	for irq in $(irqs_of "$1"); do
		set_irq "$irq" "${choices[turn++ % ${#choices[@]}]}"
	done
}

spare_mask() {
	local mask cpus
	read -r mask <"$1" && [[ $mask == *[1-9a-f]* ]] || return 0
	cpus=$(cpus_from_mask "$mask")
	[[ -z $(cpus_inside "$cpus" "$lcores") ]] ||
		set_file "$1" "$(cpus_to_mask "$(cpus_spared "$cpus")")" ||
		problem "the kernel refused a change to ${1#"$root"}"
}

# Lines of an IRQ and the CPUs to move it to. A large box has thousands, with few different lists.
irqs_on_lcores() {
	local file irq list cpus
	local -A moves
	for file in "$root"/proc/irq/*/smp_affinity_list; do
		irq=${file%/*} irq=${irq##*/}
		# The old timer and the cascade cannot be moved, and do not fire.
		read -r list <"$file" || continue
		[[ $irq != [02] && $list ]] || continue
		if [[ ! -v moves[$list] ]]; then
			cpus=$(cpus_parse "$list") moves[$list]=
			[[ -z $(cpus_inside "$cpus" "$lcores") ]] || moves[$list]=$(cpus_spared "$cpus")
		fi
		[[ -z ${moves[$list]} ]] || echo "$irq ${moves[$list]}"
	done | sort -n
}

steer_irqs() {
	local irq cpus nic mask unmoved=() spread=
	for nic in "${nics[@]}"; do
		for irq in $(irqs_of "$nic"); do spread+=" $irq"; done
	done
	# First, or a round of its own could undo what follows.
	restrain_irqbalance "$spread"
	spare_mask "$root/proc/irq/default_smp_affinity"
	for mask in "$root"/sys/class/net/*/queues/rx-*/rps_cpus; do
		spare_mask "$mask"
	done
	for nic in "${nics[@]}"; do
		spread_irqs "$nic"
	done
	while read -r irq cpus; do
		[[ "$spread " == *" $irq "* ]] || set_irq "$irq" "$cpus"
	done < <(irqs_on_lcores)
	((${#unmoved[@]} == 0)) ||
		note "the kernel places IRQ ${unmoved[*]} itself; isolcpus=managed_irq keeps those away"
}

# A setting of irqbalance's own file, which ours replaces and so must repeat.
irqbalance_setting() {
	cat "$root"/etc/{default,sysconfig}/irqbalance 2>/dev/null | tr -d '\r' |
		sed -nE "s/^\s*$1=[\"']?([^\"']*).*/\1/p" | tail -n 1 || true
}

restart_irqbalance() {
	tool systemctl daemon-reload
	tool systemctl try-restart irqbalance.service
}

# restrain_irqbalance IRQS: it is to leave those where they are, and all others off the lcores.
restrain_irqbalance() {
	local banned irq arguments settings
	if [[ ! -d $root/run/systemd/system ]]; then
		! grep -qsx irqbalance "$root"/proc/[0-9]*/comm /dev/null ||
			note "irqbalance will undo this: restart it with IRQBALANCE_BANNED_CPULIST=${lcores// /,}"
		return 0
	fi
	banned="$lcores $isolated $(irqbalance_setting IRQBALANCE_BANNED_CPULIST)"
	banned=$(cpus_parse "$banned $(cpus_from_mask "$(irqbalance_setting IRQBALANCE_BANNED_CPUS)")")
	arguments=$(irqbalance_setting IRQBALANCE_ARGS)
	for irq in $1; do
		arguments+=" --banirq=$irq"
	done
	settings="IRQBALANCE_BANNED_CPUS=$(cpus_to_mask "$banned")
IRQBALANCE_BANNED_CPULIST=${banned// /,}
IRQBALANCE_ARGS=\"${arguments# }\""
	[[ $(cat "$state/irqbalance" 2>/dev/null) != "$settings" ]] || return 0
	will "keep irqbalance off CPUs ${banned// /,}" || return 0
	remember irqbalance -
	echo "$settings" >"$state/irqbalance"
	mkdir -p "${irqbalance_drop_in%/*}"
	printf '[Service]\nEnvironmentFile=%s\n' "${state#"$root"}/irqbalance" >"$irqbalance_drop_in"
	# It fails where irqbalance is not installed.
	restart_irqbalance 2>/dev/null || true
}

# CPUs.

set_governors() {
	local cpu file
	for cpu in $lcores; do
		file=$cpu_root/cpu$cpu/cpufreq/scaling_governor
		[[ ! -e $file || $(value_of "$file") == performance ]] || set_file "$file" performance ||
			problem "CPU $cpu refused the performance governor: run \`modprobe cpufreq_performance\`"
	done
}

advise() {
	local cpu device siblings near all
	if [[ $(cpus_outside "$lcores" "$isolated") ]]; then
		all=$(cpus_parse "$lcores $isolated") all=${all// /,}
		echo "advice: to keep other tasks and the tick off the lcores, boot with" \
			"isolcpus=managed_irq,domain,$all nohz_full=$all rcu_nocbs=$all"
	fi
	for cpu in $lcores; do
		siblings=$(cpus_in_file "$cpu_root/cpu$cpu/topology/thread_siblings_list")
		siblings=$(cpus_outside "$siblings" "$cpu $(cpus_outside "$isolated" "$lcores")")
		[[ -z $siblings ]] || echo "advice: CPU $cpu shares its core with CPU ${siblings// /,};" \
			"leave that one idle, or turn SMT off"
	done
	for device in "${devices[@]}"; do
		near=$(cpus_in_file "$pci/devices/$device/local_cpulist")
		[[ -z $near || -z $(cpus_outside "$lcores" "$near") ]] ||
			echo "advice: $device is on the NUMA node of CPUs" \
				"$(value_of "$pci/devices/$device/local_cpulist"); choose lcores there"
	done
}

# The commands.

take_journal() {
	[[ -z $dry_run ]] || return 0
	[[ $root ]] || ((EUID == 0)) || fail "this needs root: run it with sudo, or add --dry-run"
	mkdir -p "$state"
	exec 9>"$state/lock"
	flock 9
	: >>"$journal"
}

conclude() {
	((changes + problems)) || echo "nothing to change"
	((problems == 0))
}

command_apply() {
	local each address
	[[ $lcores ]] || misuse "apply needs --lcores"
	[[ $others ]] || fail "no CPU would be left for the kernel: give fewer lcores"
	take_journal
	# Every refusal comes before the first change.
	for each in "${named_devices[@]}"; do
		address=$(resolve_device "$each")
		[[ " ${devices[*]} " == *" $address "* ]] || devices+=("$address")
	done
	for each in "${devices[@]}"; do check_device "$each"; done
	for each in "${nics[@]}"; do check_nic "$each"; done
	check_hugepages

	reserve_hugepages
	for each in "${devices[@]}"; do bind_device "$each"; done
	for each in "${nics[@]}"; do set_queues "$each"; done
	steer_irqs
	set_governors
	advise
	conclude
}

# undo KIND TARGET OLD
undo() {
	case $1 in
	file)
		# An IRQ goes with its device.
		[[ -e $root$2 ]] && will "set $2 back to $3" || return 0
		echo "$3" >"$root$2"
		;;
	mount)
		[[ $(hugepage_mount) ]] && will "unmount $2" || return 0
		tool umount "$root$2"
		;;
	driver)
		give_back "$2" "$3"
		;;
	queues)
		[[ -d $root/sys/class/net/$2 && $(queues_now "$2") != "$3" ]] || return 0
		will "set the queues of $2 back to $3" || return 0
		tool ethtool --set-channels "$2" combined "$3"
		;;
	irqbalance)
		will "let irqbalance use every CPU again" || return 0
		rm -f "$irqbalance_drop_in" "$state/irqbalance"
		restart_irqbalance 2>/dev/null || true
		;;
	esac
}

command_revert() {
	local entries=() entry kind target old left=
	take_journal
	[[ ! -r $journal ]] || mapfile -t entries < <(tac "$journal")
	for entry in "${entries[@]}"; do
		IFS=$'\t' read -r kind target old <<<"$entry"
		[[ $kind != driver ]] || ! is_open "$target" ||
			fail "a program is using $target: stop Rushgate first"
	done
	for entry in "${entries[@]}"; do
		IFS=$'\t' read -r kind target old <<<"$entry"
		undo "$kind" "$target" "$old" && continue
		problem "cannot undo the change to $target: revert again later, or reboot"
		left=$entry$'\n'$left
	done
	[[ $dry_run ]] || printf %s "$left" >"$journal"
	conclude
}

show_devices() {
	local device interface carried node all
	all=$(lifelines 2>/dev/null) || true
	for device in "$pci"/devices/*; do
		[[ $(value_of "$device/class") == 0x02* ]] || continue
		node=$(value_of "$device/numa_node")
		printf 'NIC %s: %s' "${device##*/}" "$(link_name "$device/driver" | grep . || echo no driver)"
		((${node:--1} < 0)) || printf ', node %s' "$node"
		[[ -e $device/iommu_group ]] || printf ', no IOMMU'
		for interface in $(interfaces_of "${device##*/}"); do
			carried=$(awk -v name="$interface" '$1 == name { $1 = ""; print }' <<<"$all" |
				sort -u | paste -sd ,)
			printf ', %s%s' "$interface" "${carried:+ (carries$carried)}"
		done
		echo
	done
}

command_status() {
	local pool pools cpu
	mapfile -t pools < <(pools_by_node)
	for pool in "${pools[@]}"; do
		echo "hugepages on node $(node_of_pool "$pool"): $((2 * 10#0$(value_of "$pool/nr_hugepages")))" \
			"MB, $((2 * 10#0$(value_of "$pool/free_hugepages"))) MB free"
	done
	echo "hugetlbfs: $(hugepage_mount | grep . || echo not mounted)"
	show_devices
	echo "isolated CPUs: $(grep . <<<"${isolated// /,}" || echo none)"
	echo "irqbalance is kept off: $(sed -n 's/.*CPULIST=//p' "$state/irqbalance" 2>/dev/null ||
		echo none)"
	echo "changes to revert: $(grep -vs '^name' "$journal" | grep -c . || true)"
	[[ $lcores ]] || return 0
	echo "IRQs that may reach the lcores: $(irqs_on_lcores | cut -d ' ' -f 1 | paste -sd ' ' |
		grep . || echo none)"
	for cpu in $lcores; do
		echo "governor of CPU $cpu: $(value_of "$cpu_root/cpu$cpu/cpufreq/scaling_governor" |
			grep . || echo none)"
	done
	advise
}

command='' root='' dry_run='' force='' lcore_list='' hugepage_megabytes=1024
named_devices=() devices=() nics=() changes=0 problems=0
while (($#)); do
	[[ $1 != --*=* ]] || set -- "${1%%=*}" "${1#*=}" "${@:2}"
	[[ ! $1 =~ ^--(lcores|vfio|nic|hugepages|root)$ || ${2:-} ]] || misuse "$1 needs a value"
	case $1 in
	status | apply | revert) [[ $command ]] && misuse "give one command" || command=$1 ;;
	--lcores) lcore_list=${2// /} && shift ;;
	--vfio) named_devices+=("$2") && shift ;;
	--nic) nics+=("$2") && shift ;;
	--hugepages) hugepage_megabytes=$2 && shift ;;
	--root) root=$(realpath -e "$2") && shift || exit 2 ;;
	--force) force=1 ;;
	--dry-run) dry_run=1 ;;
	-h | --help) usage && exit ;;
	*) misuse "unknown argument \"$1\"" ;;
	esac
	shift
done
[[ $command || $dry_run ]] || misuse "give a command"
[[ $hugepage_megabytes =~ ^(0|[1-9][0-9]{0,6})$ ]] || misuse "--hugepages takes megabytes, like 1024"
range='[0-9]{1,4}(-[0-9]{1,4})?'
lcores=
if [[ $lcore_list ]]; then
	[[ $lcore_list =~ ^$range(,$range)*$ ]] && lcores=$(cpus_parse "$lcore_list")
	[[ $lcores ]] || misuse "--lcores takes CPUs, like 2,3 or 2-5"
fi

[[ $root ]] || PATH=$PATH:/usr/sbin:/sbin
pci=$root/sys/bus/pci
cpu_root=$root/sys/devices/system/cpu
state=$root/run/rushgate-prepare
journal=$state/journal
irqbalance_drop_in=$root/run/systemd/system/irqbalance.service.d/rushgate.conf

online=$(cpus_in_file "$cpu_root/online")
isolated=$(cpus_parse "$(value_of "$cpu_root/isolated") $(value_of "$cpu_root/nohz_full")")
others=$(cpus_outside "$online" "$lcores")
housekeeping=$(cpus_outside "$others" "$isolated")
housekeeping=${housekeeping:-$others}
[[ -z $(cpus_outside "$lcores" "$online") ]] ||
	fail "CPU $(cpus_outside "$lcores" "$online") is not online: choose among $(value_of "$cpu_root/online")"

"command_${command:-apply}"
