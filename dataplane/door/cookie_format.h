/*
 * The arithmetic of a cookie, around a MAC that the caller computes: see cookie.h. It needs no C
 * library, so the XDP program makes its cookies with the same code.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define COOKIE_CLEAR_BITS 8
#define COOKIE_EPOCH_BIT 0x80
#define COOKIE_SACK_BIT 0x40
#define COOKIE_MSS_SHIFT 4
#define COOKIE_SCALE_MASK 0x0f
#define COOKIE_NO_SCALE 0x0f

/* Scatters the cookies of a port that is reused at once with a nearby sequence number. */
#define COOKIE_MULTIPLIER 0x9e3779b1u
#define COOKIE_INVERSE 0x0e8b2f51u
_Static_assert((COOKIE_MULTIPLIER) * (COOKIE_INVERSE) == 1, "the tag must be invertible");

/* The protocol's default, IPv6's least, common tunnels, Ethernet. */
static inline uint16_t cookie_class_mss(unsigned class, bool ipv4)
{
	const uint16_t in_ipv6[] = {536, 1220, 1360, 1440};

	return in_ipv6[class] + (ipv4 && class >= 2 ? 20 : 0);
}

/* `scale` is the SYN's window shift, or COOKIE_NO_SCALE. */
static inline uint32_t cookie_clear_bits(uint32_t epoch, bool ipv4, uint16_t mss, bool permits_sack,
					 uint8_t scale)
{
	uint32_t class = (mss >= cookie_class_mss(1, ipv4)) + (mss >= cookie_class_mss(2, ipv4)) +
			 (mss >= cookie_class_mss(3, ipv4));

	return (epoch & 1 ? COOKIE_EPOCH_BIT : 0) | (permits_sack ? COOKIE_SACK_BIT : 0) |
	       class << COOKIE_MSS_SHIFT | scale;
}

/* What the MAC covers besides addresses and ports. */
static inline uint32_t cookie_salt(uint32_t epoch, uint32_t clear)
{
	return epoch << COOKIE_CLEAR_BITS | clear;
}

static inline uint32_t cookie_seal(uint32_t mac, uint32_t syn_sequence, uint32_t clear)
{
	return (mac + syn_sequence) * COOKIE_MULTIPLIER << COOKIE_CLEAR_BITS | clear;
}

/* The lower 24 bits of the SYN's sequence number. */
static inline uint32_t cookie_unseal(uint32_t mac, uint32_t cookie)
{
	return (cookie >> COOKIE_CLEAR_BITS) * COOKIE_INVERSE - mac;
}
