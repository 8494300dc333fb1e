/* SipHash-2-4, a word at a time. It needs no C library, so the XDP program uses it too. */
#pragma once

#include <stdint.h>

#define SIP_STEP static inline __attribute__((always_inline))

struct sip {
	uint64_t v0, v1, v2, v3;
};

SIP_STEP uint64_t sip_rotate(uint64_t word, unsigned bits)
{
	return word << bits | word >> (64 - bits);
}

SIP_STEP void sip_two_rounds(struct sip *s)
{
	for (int i = 0; i < 2; i++) {
		s->v0 += s->v1;
		s->v2 += s->v3;
		s->v1 = sip_rotate(s->v1, 13) ^ s->v0;
		s->v3 = sip_rotate(s->v3, 16) ^ s->v2;
		s->v0 = sip_rotate(s->v0, 32) + s->v3;
		s->v2 += s->v1;
		s->v1 = sip_rotate(s->v1, 17) ^ s->v2;
		s->v3 = sip_rotate(s->v3, 21) ^ s->v0;
		s->v2 = sip_rotate(s->v2, 32);
	}
}

SIP_STEP struct sip sip_begin(uint64_t key0, uint64_t key1)
{
	return (struct sip){key0 ^ 0x736f6d6570736575, key1 ^ 0x646f72616e646f6d,
			    key0 ^ 0x6c7967656e657261, key1 ^ 0x7465646279746573};
}

SIP_STEP void sip_absorb(struct sip *s, uint64_t word)
{
	s->v3 ^= word;
	sip_two_rounds(s);
	s->v0 ^= word;
}

/* `rest` is the message's last 0 to 7 bytes, and `length` counts all of its bytes. */
SIP_STEP uint64_t sip_finish(struct sip *s, uint64_t rest, uint64_t length)
{
	sip_absorb(s, rest | length << 56);
	s->v2 ^= 0xff;
	sip_two_rounds(s);
	sip_two_rounds(s);
	return s->v0 ^ s->v1 ^ s->v2 ^ s->v3;
}
