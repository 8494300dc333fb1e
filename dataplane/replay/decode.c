#include "replay/decode.h"

#include <pcap/dlt.h>

#define ETHER_OUTER_VLAN 0x88a8
#define HAS_NO_TYPE (-1)

static const struct link_format {
	int link;
	uint8_t header_bytes;
	int type_offset;
} link_formats[] = {
	{DLT_EN10MB, 14, 12},       {DLT_LINUX_SLL, 16, 14},    {DLT_LINUX_SLL2, 20, 0},
	{DLT_NULL, 4, HAS_NO_TYPE}, {DLT_LOOP, 4, HAS_NO_TYPE}, {DLT_RAW, 0, HAS_NO_TYPE},
	{DLT_IPV4, 0, HAS_NO_TYPE}, {DLT_IPV6, 0, HAS_NO_TYPE},
};

/* What is left of a frame. */
struct rest {
	struct span captured;
	size_t wire_length; /* never less */
};

/* NULL if fewer bytes were captured. */
static const void *take(struct rest *rest, size_t length)
{
	const char *start = rest->captured.data;

	if (rest->captured.length < length)
		return NULL;
	rest->captured = span_after(rest->captured, length);
	rest->wire_length -= length;
	return start;
}

/* Leaves out the link's padding. */
static bool end_after(struct rest *rest, size_t length)
{
	if (length > rest->wire_length)
		return false;
	rest->wire_length = length;
	rest->captured.length = MIN(rest->captured.length, length);
	return true;
}

static enum decoded decode_tcp(struct rest *rest, struct recorded *segment)
{
	const struct tcp_header *tcp = take(rest, sizeof(*tcp));

	if (!tcp || (tcp->words >> 4) * 4 < (int)sizeof(*tcp) ||
	    !segment_flags_make_sense(tcp->flags, tcp->source_port))
		return DECODED_UNREADABLE;

	size_t option_bytes = (tcp->words >> 4) * 4 - sizeof(*tcp);
	if (option_bytes > rest->wire_length)
		return DECODED_UNREADABLE;
	segment->flow.remote_port = ntohs(tcp->source_port);
	segment->flow.local_port = ntohs(tcp->destination_port);
	segment->sequence = ntohl(tcp->sequence);
	segment->acknowledgement = ntohl(tcp->acknowledgement);
	segment->flags = tcp->flags;
	segment->payload_length = (uint32_t)(rest->wire_length - option_bytes);
	segment->payload = span_after(rest->captured, MIN(option_bytes, rest->captured.length));
	return DECODED_TCP;
}

/* Here and in IPv6, an offload leaves a length of 0 in a packet that is too long for the field. */
static enum decoded decode_ipv4(struct rest *rest, struct recorded *segment)
{
	const struct ipv4_header *ip = take(rest, sizeof(*ip));

	if (!ip)
		return DECODED_UNREADABLE;
	if (ip->protocol != IPPROTO_TCP)
		return DECODED_OTHER;

	size_t header_bytes = (ip->version_and_words & 15) * 4, total = ntohs(ip->total_length);
	if (header_bytes < sizeof(*ip) || !take(rest, header_bytes - sizeof(*ip)) ||
	    (total && (total < header_bytes || !end_after(rest, total - header_bytes))) ||
	    ip->fragment & htons(IPV4_FRAGMENT_MASK))
		return DECODED_UNREADABLE;
	segment->flow.remote = address_from_ipv4(ip->source);
	segment->flow.local = address_from_ipv4(ip->destination);
	return decode_tcp(rest, segment);
}

static enum decoded decode_ipv6(struct rest *rest, struct recorded *segment)
{
	const struct ipv6_header *ip = take(rest, sizeof(*ip));

	if (!ip || (ip->payload_length && !end_after(rest, ntohs(ip->payload_length))))
		return DECODED_UNREADABLE;

	uint8_t next = ip->next_header;
	while (next == IPPROTO_HOPOPTS || next == IPPROTO_DSTOPTS || next == IPPROTO_ROUTING) {
		const uint8_t *extension = take(rest, 8);

		if (!extension || !take(rest, extension[1] * 8))
			return DECODED_UNREADABLE;
		next = extension[0];
	}
	if (next != IPPROTO_TCP)
		return next == IPPROTO_FRAGMENT ? DECODED_UNREADABLE : DECODED_OTHER;
	memcpy(segment->flow.remote.bytes, ip->source, sizeof(ip->source));
	memcpy(segment->flow.local.bytes, ip->destination, sizeof(ip->destination));
	return decode_tcp(rest, segment);
}

static const struct link_format *format_of(int link)
{
	for (size_t i = 0; i < ARRAY_LENGTH(link_formats); i++)
		if (link_formats[i].link == link)
			return &link_formats[i];
	return NULL;
}

bool decode_knows_link(int link)
{
	return format_of(link) != NULL;
}

/* Also takes any VLAN tags. */
static bool carries_ip(struct rest *rest, uint16_t type)
{
	while (type == htons(ETHER_VLAN) || type == htons(ETHER_OUTER_VLAN)) {
		const struct vlan_tag *tag = take(rest, sizeof(*tag));

		type = tag ? tag->type : 0;
	}
	return type == htons(ETHER_IPV4) || type == htons(ETHER_IPV6);
}

enum decoded decode_frame(int link, struct span captured, uint32_t wire_length,
			  struct recorded *segment)
{
	const struct link_format *format = format_of(link);
	struct rest rest = {captured, MAX(wire_length, captured.length)};
	const char *header = take(&rest, format->header_bytes);

	if (!header)
		return DECODED_UNREADABLE;
	if (format->type_offset != HAS_NO_TYPE &&
	    !carries_ip(&rest, load16(header + format->type_offset)))
		return DECODED_OTHER;

	switch (rest.captured.length ? (uint8_t)rest.captured.data[0] >> 4 : 0) {
	case 4:
		return decode_ipv4(&rest, segment);
	case 6:
		return decode_ipv6(&rest, segment);
	default:
		return DECODED_UNREADABLE;
	}
}
