/*
 * SYN cookies. Our first sequence number is a 24-bit tag above 8 clear bits:
 *
 *   clear = epoch's parity (1), SACK permitted (1), MSS class (2), window shift (4)
 *   tag   = (MAC(addresses, ports, clear, epoch) + client's first sequence number) * an odd number
 *
 * The clear bits stand in for timestamps, which many clients do not send. The tag can be undone,
 * so any later segment tells how far into the client's stream it starts.
 */
#pragma once

#include "common/warnings.h"
#include "net/network.h"
#include "net/segment.h"

#define COOKIE_OFFSET_MASK 0xffffff

/* A keep-alive probe starts one before the stream. */
#define COOKIE_OFFSET_PROBE COOKIE_OFFSET_MASK

/* With `dataplane.test_cookie_key` the first epoch lasts for ever, so a recording stays valid. */
static inline uint64_t cookie_clock_ns(const struct network *network)
{
	return UNLIKELY(network->settings->has_test_cookie_key) ? 0 : network->now_ns;
}

/* Replaces `key` by the test key, if there is one. It is for SipHash, which every driver has. */
void cookie_adopt_test_key(struct hash_key *key, const struct settings *settings);
void cookie_warn_of_test_key(const struct settings *settings, struct warnings *warnings);

/* The client's MSS must be at least SEGMENT_DEFAULT_MSS. */
uint32_t cookie_make(const struct hash_key *key, const struct flow *flow, uint32_t syn_sequence,
		     const struct syn_options *options, uint64_t now_ns);

/* 0 for the first segment. With a cookie that is forged or has expired, a random 24-bit number. */
uint32_t cookie_offset(const struct hash_key *key, const struct flow *flow, uint32_t cookie,
		       uint32_t sequence, uint64_t now_ns);

/* What the SYN offered, with its MSS rounded down. */
struct syn_options cookie_options(uint32_t cookie, bool ipv4);
