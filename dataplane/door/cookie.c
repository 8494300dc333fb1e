#include "door/cookie.h"

#include "door/cookie_format.h"
#include "net/spent.h"

void cookie_adopt_test_key(struct hash_key *key, const struct settings *settings)
{
	if (settings->has_test_cookie_key)
		hash_key_init(key, HASH_SIPHASH, settings->test_cookie_key);
}

void cookie_warn_of_test_key(const struct settings *settings, struct warnings *warnings)
{
	if (settings->has_test_cookie_key)
		warnings_add(warnings,
			     "`dataplane.test_cookie_key` is set, so SYN cookies never expire, and "
			     "whoever knows it can speak from any address: remove it and restart "
			     "before real traffic");
}

/* With a SipHash key, bpf/syn.h computes the same. */
static uint32_t authenticate(const struct hash_key *key, const struct flow *flow, uint32_t clear,
			     uint32_t epoch)
{
	return (uint32_t)flow_hash(key, flow, cookie_salt(epoch, clear));
}

uint32_t cookie_make(const struct hash_key *key, const struct flow *flow, uint32_t syn_sequence,
		     const struct syn_options *options, uint64_t now_ns)
{
	uint32_t epoch = (uint32_t)(now_ns / COOKIE_EPOCH_NS);
	uint32_t clear = cookie_clear_bits(
		epoch, address_is_ipv4(&flow->local), options->mss, options->permits_sack,
		options->scales_window ? options->window_shift : COOKIE_NO_SCALE);

	return cookie_seal(authenticate(key, flow, clear, epoch), syn_sequence, clear);
}

uint32_t cookie_offset(const struct hash_key *key, const struct flow *flow, uint32_t cookie,
		       uint32_t sequence, uint64_t now_ns)
{
	uint32_t clear = cookie & ((1u << COOKIE_CLEAR_BITS) - 1);
	uint32_t epoch = (uint32_t)(now_ns / COOKIE_EPOCH_NS);

	epoch -= (epoch & 1) != !!(clear & COOKIE_EPOCH_BIT);

	uint32_t syn_sequence = cookie_unseal(authenticate(key, flow, clear, epoch), cookie);
	return (sequence - syn_sequence - 1) & COOKIE_OFFSET_MASK;
}

struct syn_options cookie_options(uint32_t cookie, bool ipv4)
{
	uint8_t scale = cookie & COOKIE_SCALE_MASK;

	return (struct syn_options){
		.mss = cookie_class_mss(cookie >> COOKIE_MSS_SHIFT & 3, ipv4),
		.window_shift = scale == COOKIE_NO_SCALE ? 0 : scale,
		.scales_window = scale != COOKIE_NO_SCALE,
		.permits_sack = cookie & COOKIE_SACK_BIT,
	};
}
