#include "door/cookie.h"

#include "net/spent.h"

#define CLEAR_BITS 8
#define CLEAR_EPOCH 0x80
#define CLEAR_SACK 0x40
#define CLEAR_MSS_SHIFT 4
#define CLEAR_SCALE_MASK 0x0f
#define NO_SCALE 0x0f

/* Scatters the cookies of a port that is reused at once with a nearby sequence number. */
#define MULTIPLIER 0x9e3779b1u
#define MULTIPLIER_INVERSE 0x0e8b2f51u
_Static_assert(MULTIPLIER *MULTIPLIER_INVERSE == 1, "the tag must be invertible");

/* By is_ipv4: the protocol's default, IPv6's least, common tunnels, Ethernet. */
static const uint16_t mss_classes[2][4] = {
	{SEGMENT_DEFAULT_MSS, 1220, 1360, 1440},
	{SEGMENT_DEFAULT_MSS, 1220, 1380, 1460},
};

static uint32_t authenticate(const struct hash_key *key, const struct flow *flow, uint32_t clear,
			     uint32_t epoch)
{
	return (uint32_t)flow_hash(key, flow, epoch << CLEAR_BITS | clear);
}

uint32_t cookie_make(const struct hash_key *key, const struct flow *flow, uint32_t syn_sequence,
		     const struct syn_options *options, uint64_t now_ns)
{
	const uint16_t *classes = mss_classes[address_is_ipv4(&flow->local)];
	uint32_t epoch = (uint32_t)(now_ns / COOKIE_EPOCH_NS);
	uint32_t mss_class = (options->mss >= classes[1]) + (options->mss >= classes[2]) +
			     (options->mss >= classes[3]);
	uint32_t clear = (epoch & 1 ? CLEAR_EPOCH : 0) | (options->permits_sack ? CLEAR_SACK : 0) |
			 mss_class << CLEAR_MSS_SHIFT |
			 (options->scales_window ? options->window_shift : NO_SCALE);
	uint32_t tag = (authenticate(key, flow, clear, epoch) + syn_sequence) * MULTIPLIER;

	return tag << CLEAR_BITS | clear;
}

uint32_t cookie_offset(const struct hash_key *key, const struct flow *flow, uint32_t cookie,
		       uint32_t sequence, uint64_t now_ns)
{
	uint32_t clear = cookie & ((1u << CLEAR_BITS) - 1);
	uint32_t epoch = (uint32_t)(now_ns / COOKIE_EPOCH_NS);

	epoch -= (epoch & 1) != !!(clear & CLEAR_EPOCH);

	uint32_t syn_sequence =
		(cookie >> CLEAR_BITS) * MULTIPLIER_INVERSE - authenticate(key, flow, clear, epoch);
	return (sequence - syn_sequence - 1) & COOKIE_OFFSET_MASK;
}

struct syn_options cookie_options(uint32_t cookie, bool ipv4)
{
	uint8_t scale = cookie & CLEAR_SCALE_MASK;

	return (struct syn_options){
		.mss = mss_classes[ipv4][cookie >> CLEAR_MSS_SHIFT & 3],
		.window_shift = scale == NO_SCALE ? 0 : scale,
		.scales_window = scale != NO_SCALE,
		.permits_sack = cookie & CLEAR_SACK,
	};
}
