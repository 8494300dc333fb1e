#include "segment.h"

#define IP_OFFSET offsetof(struct segment, version_and_length)
#define ADDRESSES_OFFSET offsetof(struct segment, source)
#define TCP_OFFSET offsetof(struct segment, source_port)
#define TCP_HEADER_BYTES (sizeof(struct segment) - TCP_OFFSET)
#define PLAIN_IPV4 0x45
#define DONT_FRAGMENT 0x4000

/* `start` is even. Reads whole words, so up to 7 bytes past the end, which every buffer has. */
static inline uint64_t add_up(const void *frame, size_t start, size_t end)
{
	const uint8_t *bytes = frame;
	unsigned __int128 sum = 0;
	uint64_t word;

	for (; start + sizeof(word) <= end; start += sizeof(word)) {
		memcpy(&word, bytes + start, sizeof(word));
		sum += word;
	}
	memcpy(&word, bytes + start, sizeof(word));
	sum += word & ~(UINT64_MAX << (end - start) * 8);
	return (uint64_t)(sum >> 32) + (uint32_t)sum;
}

static inline uint64_t tcp_sum(const void *frame, size_t end)
{
	return add_up(frame, ADDRESSES_OFFSET, end) + htons(IPPROTO_TCP) + htons(end - TCP_OFFSET);
}

void segment_prepare(struct segment_template *template, uint8_t flags, struct span tail)
{
	size_t end = sizeof(struct segment) + tail.length;
	size_t option_bytes = flags & SEGMENT_SYN ? tail.length : 0;

	*template = (struct segment_template){
		.length = MAX(end, ETH_ZLEN),
		.sequence_span = segment_sequence_span(flags, span_after(tail, option_bytes)),
	};
	template->header = (struct segment){
		.destination_mac = {SERVER_MAC},
		.source_mac = {ROUTER_MAC},
		.ether_type = htons(ETHERTYPE_IP),
		.version_and_length = PLAIN_IPV4,
		.ip_length = htons(end - IP_OFFSET),
		.fragment = htons(DONT_FRAGMENT),
		.time_to_live = 57,
		.protocol = IPPROTO_TCP,
		.header_words = (TCP_HEADER_BYTES + option_bytes) / 4 << 4,
		.flags = flags,
		.window = htons(64240),
	};
	span_put((char *)template->tail, tail);
	template->ip_sum = add_up(template, IP_OFFSET, TCP_OFFSET);
	template->tcp_sum = tcp_sum(template, end);
}

void segment_leave_blank(struct segment_template *template, size_t offset)
{
	memset(template->tail + offset, 0, REQUEST_NUMBER_BYTES);
	template->tcp_sum = tcp_sum(template, IP_OFFSET + ntohs(template->header.ip_length));
}

bool segment_is_sound(const struct segment *segment, uint32_t length, struct span *payload)
{
	size_t start = TCP_OFFSET + (segment->header_words >> 4) * 4;
	size_t end = IP_OFFSET + ntohs(segment->ip_length);

	if (start < sizeof(*segment) || start > end || end > length)
		return false;
	*payload = (struct span){(const char *)segment + start, end - start};
	return segment->ether_type == htons(ETHERTYPE_IP) &&
	       segment->version_and_length == PLAIN_IPV4 && segment->protocol == IPPROTO_TCP &&
	       segment_fold(add_up(segment, IP_OFFSET, TCP_OFFSET)) == 0 &&
	       segment_fold(tcp_sum(segment, end)) == 0;
}
