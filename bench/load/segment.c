#include "segment.h"

#include <net/ethernet.h>

/* bench/servers.py configures the gateway to match. */
#define SERVER_MAC 0x02, 0, 0, 0, 0, 0x01
#define ROUTER_MAC 0x02, 0, 0, 0, 0, 0x02
#define SERVER_ADDRESS 0xc6120001 /* 198.18.0.1 */
#define SERVER_PORT 80

#define IP_OFFSET offsetof(struct segment, version_and_length)
#define ADDRESSES_OFFSET offsetof(struct segment, source)
#define TCP_OFFSET offsetof(struct segment, source_port)
#define TCP_HEADER_BYTES (sizeof(struct segment) - TCP_OFFSET)
#define PLAIN_IPV4 0x45
#define DONT_FRAGMENT 0x4000

static uint64_t add_up(const void *frame, size_t start, size_t end)
{
	const uint8_t *bytes = frame;
	uint64_t sum = 0;
	uint32_t word;

	for (; start + sizeof(word) <= end; start += sizeof(word)) {
		memcpy(&word, bytes + start, sizeof(word));
		sum += word;
	}
	for (; start < end; start++)
		sum += htons(start % 2 ? bytes[start] : bytes[start] << 8);
	return sum;
}

static uint64_t tcp_sum(const void *frame, size_t end)
{
	return add_up(frame, ADDRESSES_OFFSET, end) + htons(IPPROTO_TCP) + htons(end - TCP_OFFSET);
}

void segment_prepare(struct segment_template *template, uint8_t flags, struct span tail)
{
	size_t end = sizeof(struct segment) + tail.length;
	size_t option_bytes = flags & SEGMENT_SYN ? tail.length : 0;

	*template = (struct segment_template){.length = MAX(end, ETH_ZLEN)};
	template->header = (struct segment){
		.destination_mac = {SERVER_MAC},
		.source_mac = {ROUTER_MAC},
		.ether_type = htons(ETHERTYPE_IP),
		.version_and_length = PLAIN_IPV4,
		.ip_length = htons(end - IP_OFFSET),
		.fragment = htons(DONT_FRAGMENT),
		.time_to_live = 57,
		.protocol = IPPROTO_TCP,
		.destination = htonl(SERVER_ADDRESS),
		.destination_port = htons(SERVER_PORT),
		.header_words = (TCP_HEADER_BYTES + option_bytes) / 4 << 4,
		.flags = flags,
		.window = htons(64240),
	};
	span_put((char *)template->tail, tail);
	template->ip_sum = add_up(template, IP_OFFSET, TCP_OFFSET);
	template->tcp_sum = tcp_sum(template, end);
}

bool segment_verify(const struct segment *segment, uint32_t length, struct span *payload)
{
	size_t start = TCP_OFFSET + (segment->header_words >> 4) * 4;
	size_t end = IP_OFFSET + ntohs(segment->ip_length);

	if (start < sizeof(*segment) || start > end || end > length)
		return false;
	*payload = (struct span){(const char *)segment + start, end - start};
	return segment->ether_type == htons(ETHERTYPE_IP) &&
	       segment->version_and_length == PLAIN_IPV4 && segment->protocol == IPPROTO_TCP &&
	       segment->source == htonl(SERVER_ADDRESS) &&
	       segment->source_port == htons(SERVER_PORT) &&
	       segment_fold(add_up(segment, IP_OFFSET, TCP_OFFSET)) == 0 &&
	       segment_fold(tcp_sum(segment, end)) == 0;
}
