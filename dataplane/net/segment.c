#include "net/segment.h"

#define MOST_WINDOW_SHIFT 14 /* RFC 7323 section 2.3 */

enum option_kind {
	OPTION_END = 0,
	OPTION_NOTHING = 1,
	OPTION_MSS = 2,
	OPTION_WINDOW_SCALE = 3,
	OPTION_SACK_PERMITTED = 4,
	OPTION_SACK = 5,
};

uint64_t flow_hash(const struct hash_key *key, const struct flow *flow, uint32_t salt)
{
	uint64_t rest = (uint64_t)salt << 32 | (uint32_t)flow->remote_port << 16 | flow->local_port;

	if (LIKELY(address_is_ipv4(&flow->local)))
		return hash_pair(key, (uint64_t)flow->remote.words[3] << 32 | flow->local.words[3],
				 rest);

	const struct address both[2] = {flow->remote, flow->local};
	return hash_bytes(key, rest, both, sizeof(both));
}

bool segment_parse(struct packet *packet, struct segment *segment)
{
	const struct tcp_header *tcp = (const void *)packet->body;

	if (packet->body_length < sizeof(*tcp))
		return false;

	size_t header_bytes = (size_t)(tcp->words >> 4) * 4;
	if (header_bytes < sizeof(*tcp) || header_bytes > packet->body_length)
		return false;

	packet->flow.remote_port = ntohs(tcp->source_port);
	packet->flow.local_port = ntohs(tcp->destination_port);
	*segment = (struct segment){
		.sequence = ntohl(tcp->sequence),
		.acknowledgement = ntohl(tcp->acknowledgement),
		.window = ntohs(tcp->window),
		.payload_length = (uint16_t)(packet->body_length - header_bytes),
		.option_length = (uint8_t)(header_bytes - sizeof(*tcp)),
		.flags = tcp->flags & (SEGMENT_FIN | SEGMENT_SYN | SEGMENT_RST | SEGMENT_ACK),
	};
	if (segment->flags & SEGMENT_SYN)
		return tcp->source_port != 0 && !(segment->flags & (SEGMENT_FIN | SEGMENT_RST));
	return segment->flags & (SEGMENT_ACK | SEGMENT_RST);
}

bool segment_verify(const struct packet *packet, enum drop_reason *reason)
{
	if (packet->frame->checksum_verified)
		return true;

	const struct tcp_header *tcp = (const void *)packet->body;
	uint64_t pseudo = packet_pseudo_header_sum(&packet->flow, IPPROTO_TCP, packet->body_length);
	if (LIKELY(checksum_is_right(pseudo + checksum_sum(tcp, packet->body_length))))
		return true;

	/* A virtual link's sender leaves the pseudo-header's sum for hardware that is not there. */
	*reason = tcp->checksum == checksum_fold(pseudo) ? DROP_UNFINISHED_CHECKSUM
							 : DROP_BAD_CHECKSUM;
	return false;
}

static void read_option(const uint8_t *option, struct segment_options *options)
{
	const uint8_t *value = option + 2;
	unsigned length = option[1] - 2;

	if (option[0] == OPTION_MSS && length == 2) {
		options->syn.mss = ntohs(load16(value));
	} else if (option[0] == OPTION_WINDOW_SCALE && length == 1) {
		options->syn.scales_window = true;
		options->syn.window_shift = MIN(value[0], MOST_WINDOW_SHIFT);
	} else if (option[0] == OPTION_SACK_PERMITTED && length == 0) {
		options->syn.permits_sack = true;
	} else if (option[0] == OPTION_SACK && length % 8 == 0) {
		options->sack_count = length / 8; /* 40 bytes of options hold at most four */
		for (unsigned i = 0; i < options->sack_count; i++, value += 8)
			options->sacks[i] = (struct sequence_range){ntohl(load32(value)),
								    ntohl(load32(value + 4))};
	}
}

void segment_read_options(const struct packet *packet, const struct segment *segment,
			  struct segment_options *options)
{
	const uint8_t *option = packet->body + sizeof(struct tcp_header);
	const uint8_t *end = option + segment->option_length;

	options->syn = (struct syn_options){.mss = SEGMENT_DEFAULT_MSS};
	options->sack_count = 0;
	while (option < end && option[0] != OPTION_END) {
		if (option[0] == OPTION_NOTHING) {
			option++;
			continue;
		}
		if (end - option < 2 || option[1] < 2 || option[1] > end - option)
			return;
		read_option(option, options);
		option += option[1];
	}
}

static uint8_t *put_option_word(uint8_t *out, uint8_t a, uint8_t b, uint8_t c, uint8_t d)
{
	return store32(out, htonl((uint32_t)a << 24 | b << 16 | c << 8 | d));
}

uint8_t segment_write_syn_options(uint8_t *out, const struct syn_options *options)
{
	uint8_t *end = put_option_word(out, OPTION_MSS, 4, options->mss >> 8, options->mss & 0xff);

	if (options->permits_sack)
		end = put_option_word(end, OPTION_NOTHING, OPTION_NOTHING, OPTION_SACK_PERMITTED,
				      2);
	if (options->scales_window)
		end = put_option_word(end, OPTION_NOTHING, OPTION_WINDOW_SCALE, 3,
				      options->window_shift);
	return (uint8_t)(end - out);
}

uint8_t segment_write_sacks(uint8_t *out, const struct sequence_range *blocks, unsigned count)
{
	uint8_t *end = put_option_word(out, OPTION_NOTHING, OPTION_NOTHING, OPTION_SACK,
				       (uint8_t)(2 + 8 * count));

	for (unsigned i = 0; i < count; i++)
		end = store32(store32(end, htonl(blocks[i].start)), htonl(blocks[i].end));
	return (uint8_t)(end - out);
}

void segment_write(struct frame *frame, const struct interface *interface,
		   const uint8_t destination[MAC_BYTES], const struct flow *flow,
		   const struct segment *segment)
{
	struct tcp_header *out =
		(void *)packet_body_in(frame, interface, address_is_ipv4(&flow->local));
	size_t content_bytes = segment->option_length + segment->payload_length;
	uint64_t sum = packet_pseudo_header_sum(flow, IPPROTO_TCP, sizeof(*out) + content_bytes);
	struct tcp_header tcp = {
		.source_port = htons(flow->local_port),
		.destination_port = htons(flow->remote_port),
		.sequence = htonl(segment->sequence),
		.acknowledgement = htonl(segment->acknowledgement),
		.words = (uint8_t)((sizeof(tcp) + segment->option_length) / 4 << 4),
		.flags = segment->flags,
		.window = htons(segment->window),
	};

	if (interface->traits.checksum_offload) {
		tcp.checksum = checksum_fold(sum);
	} else {
		sum += (uint64_t)tcp.source_port + tcp.destination_port + tcp.sequence +
		       tcp.acknowledgement + htons(tcp.words << 8 | tcp.flags) + tcp.window;
		tcp.checksum = checksum_finish(sum + checksum_sum(out + 1, content_bytes));
	}
	*out = tcp;
	packet_write_ip(frame, interface, destination, flow, IPPROTO_TCP,
			sizeof(tcp) + content_bytes);
}

void segment_reply(const struct packet *packet, const struct segment *reply)
{
	segment_write(packet->frame, packet->interface, packet->reply_mac, &packet->flow, reply);
	packet->frame->fate = FRAME_REPLY;
}

void segment_reply_reset(const struct packet *packet, const struct segment *offender)
{
	if (offender->flags & SEGMENT_RST)
		return;
	if (offender->flags & SEGMENT_ACK)
		segment_reply(packet, &(struct segment){.sequence = offender->acknowledgement,
							.flags = SEGMENT_RST});
	else
		segment_reply(packet, &(struct segment){.acknowledgement = segment_end(offender),
							.flags = SEGMENT_RST | SEGMENT_ACK});
}
