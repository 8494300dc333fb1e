/*
 * BPF_PROG_TEST_RUN repeats one frame, which would search one cached entry, and would find a SYN
 * already answered. So this program runs first: it writes the next sender's SYN and calls the gate.
 */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/tcp.h>

#include <bpf/bpf_helpers.h>

#include "bench/xdp_timer/feeder.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__type(value, struct feeder_state);
} state SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__type(value, struct feeder_sender);
} senders SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__type(value, uint32_t);
} timed SEC(".maps");

int feed(struct xdp_md *frame);

/* XDP_PASS means that there was no program to call. */
SEC("xdp")
int feed(struct xdp_md *frame)
{
	struct feeder_state *now = bpf_map_lookup_elem(&state, &(uint32_t){0});
	int growth = FEEDER_FRAME_BYTES - (int)(frame->data_end - frame->data);

	if (!now || (growth != 0 && bpf_xdp_adjust_tail(frame, growth) != 0))
		return XDP_ABORTED;

	const struct feeder_sender *sender = bpf_map_lookup_elem(&senders, &now->next_sender);
	uint8_t *start = (uint8_t *)(long)frame->data;   /* NOLINT(performance-no-int-to-ptr) */
	uint8_t *end = (uint8_t *)(long)frame->data_end; /* NOLINT(performance-no-int-to-ptr) */
	struct iphdr *ip = (void *)(start + ETH_HLEN);

	if (!sender || start + FEEDER_FRAME_BYTES > end)
		return XDP_ABORTED;
	if (++now->next_sender == now->sender_count)
		now->next_sender = 0;
	__builtin_memcpy((uint64_t *)start, (const uint64_t *)now->frame, FEEDER_FRAME_BYTES);
	ip->saddr = sender->address;
	ip->check = sender->ip_checksum;
	((struct tcphdr *)(ip + 1))->check = sender->tcp_checksum;
	bpf_tail_call(frame, &timed, 0);
	return XDP_PASS;
}
