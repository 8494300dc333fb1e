#include "net/segment.h"

#include "net/plain.h"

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
		.flags = tcp->flags & SEGMENT_HEEDED_FLAGS,
	};
	return segment_flags_make_sense(segment->flags, tcp->source_port);
}

OUT_OF_LINE static bool verify_any(const struct packet *packet, enum drop_reason *reason)
{
	const struct tcp_header *tcp = (const void *)packet->body;
	uint64_t pseudo = packet_pseudo_header_sum(&packet->flow, IPPROTO_TCP, packet->body_length);
	if (LIKELY(checksum_is_right(pseudo + checksum_sum(tcp, packet->body_length))))
		return true;

	/* A virtual link's sender leaves the pseudo-header's sum for hardware that is not there. */
	*reason = tcp->checksum == checksum_fold(pseudo) ? DROP_UNFINISHED_CHECKSUM
							 : DROP_BAD_CHECKSUM;
	return false;
}

bool segment_verify(const struct packet *packet, enum drop_reason *reason)
{
	return packet->frame->checksum_verified ||
	       LIKELY(packet->is_plain && plain_checksum_is_right(packet)) ||
	       verify_any(packet, reason);
}

struct option_list {
	const uint8_t *next;
	const uint8_t *end;
};

static struct option_list options_of(const struct packet *packet, const struct segment *segment)
{
	const uint8_t *first = packet->body + sizeof(struct tcp_header);

	return (struct option_list){first, first + segment->option_length};
}

/* The next whole option: its kind, its length and its value. NULL when there is none. */
static const uint8_t *take_option(struct option_list *list)
{
	for (; list->next + 1 < list->end; list->next++) {
		const uint8_t *option = list->next;

		if (option[0] == OPTION_NOTHING)
			continue;
		list->next += option[1];
		return option[0] != OPTION_END && option[1] >= 2 && list->next <= list->end ? option
											    : NULL;
	}
	return NULL;
}

OUT_OF_LINE static struct syn_options read_any_syn_options(struct option_list list)
{
	struct syn_options offer = {.mss = SEGMENT_DEFAULT_MSS};

	for (const uint8_t *option; (option = take_option(&list));) {
		if (option[0] == OPTION_MSS && option[1] == 4) {
			offer.mss = ntohs(load16(option + 2));
		} else if (option[0] == OPTION_WINDOW_SCALE && option[1] == 3) {
			offer.scales_window = true;
			offer.window_shift = MIN(option[2], MOST_WINDOW_SHIFT);
		} else if (option[0] == OPTION_SACK_PERMITTED && option[1] == 2) {
			offer.permits_sack = true;
		}
	}
	return offer;
}

static bool spells(const uint8_t *bytes, struct span expected)
{
	return memcmp(bytes, expected.data, expected.length) == 0;
}

/* Nearly every SYN has one of three layouts, which need no walk. NULL for any other. */
static const uint8_t *find_usual_window_shift(const uint8_t *options, size_t length)
{
	/* Linux and Android: MSS, SACK, timestamps, scale. */
	if (length == 20 && spells(options + 4, SPAN("\4\2\10\12")) &&
	    spells(options + 16, SPAN("\1\3\3")))
		return options + 19;
	/* Windows: MSS, scale, SACK. */
	if (length == 12 && spells(options + 4, SPAN("\1\3\3")) &&
	    spells(options + 8, SPAN("\1\1\4\2")))
		return options + 7;
	/* Apple: MSS, scale, timestamps, SACK. */
	if (length == 24 && spells(options + 4, SPAN("\1\3\3")) &&
	    spells(options + 8, SPAN("\1\1\10\12")) && spells(options + 20, SPAN("\4\2\0\0")))
		return options + 7;
	return NULL;
}

struct syn_options segment_read_syn_options(const struct packet *packet,
					    const struct segment *segment)
{
	struct option_list list = options_of(packet, segment);
	const uint8_t *shift = find_usual_window_shift(list.next, segment->option_length);

	if (UNLIKELY(!shift || !spells(list.next, SPAN("\2\4"))))
		return read_any_syn_options(list);
	return (struct syn_options){.mss = ntohs(load16(list.next + 2)),
				    .window_shift = MIN(*shift, MOST_WINDOW_SHIFT),
				    .scales_window = true,
				    .permits_sack = true};
}

void segment_read_options(const struct packet *packet, const struct segment *segment,
			  struct segment_options *options)
{
	struct option_list list = options_of(packet, segment);

	options->sack_count = 0;
	for (const uint8_t *option; (option = take_option(&list));) {
		const uint8_t *block = option + 2;

		if (option[0] != OPTION_SACK || option[1] % 8 != 2)
			continue;
		options->sack_count = option[1] / 8; /* 40 bytes of options hold at most four */
		for (unsigned i = 0; i < options->sack_count; i++, block += 8)
			options->sacks[i] = (struct sequence_range){ntohl(load32(block)),
								    ntohl(load32(block + 4))};
	}
}

static uint32_t option_word(uint8_t a, uint8_t b, uint8_t c, uint8_t d)
{
	return htonl((uint32_t)a << 24 | b << 16 | c << 8 | d);
}

static uint8_t write_syn_options(uint8_t *out, const struct syn_options *options, uint64_t *sum)
{
	uint32_t mss = option_word(OPTION_MSS, 4, options->mss >> 8, options->mss & 0xff);
	uint32_t sack = option_word(OPTION_NOTHING, OPTION_NOTHING, OPTION_SACK_PERMITTED, 2);
	uint32_t scale = option_word(OPTION_NOTHING, OPTION_WINDOW_SCALE, 3, options->window_shift);
	uint8_t *end = store32(out, mss);

	*sum = mss;
	if (LIKELY(options->permits_sack)) {
		end = store32(end, sack);
		*sum += sack;
	}
	if (LIKELY(options->scales_window)) {
		end = store32(end, scale);
		*sum += scale;
	}
	return (uint8_t)(end - out);
}

uint8_t segment_write_syn_options(uint8_t *out, const struct syn_options *options)
{
	return write_syn_options(out, options, &(uint64_t){0});
}

uint8_t segment_write_sacks(uint8_t *out, const struct sequence_range *blocks, unsigned count)
{
	uint8_t *end = store32(out, option_word(OPTION_NOTHING, OPTION_NOTHING, OPTION_SACK,
						(uint8_t)(2 + 8 * count)));

	for (unsigned i = 0; i < count; i++)
		end = store32(store32(end, htonl(blocks[i].start)), htonl(blocks[i].end));
	return (uint8_t)(end - out);
}

static void write_headers(struct frame *frame, const struct interface *interface,
			  const uint8_t destination[MAC_BYTES], const struct flow *flow,
			  const struct segment *segment, uint64_t content_sum)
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
		tcp.checksum = checksum_finish(sum + content_sum);
	}
	*out = tcp;
	packet_write_ip(frame, interface, destination, flow, IPPROTO_TCP,
			sizeof(tcp) + content_bytes);
}

ONE_PIECE void segment_write(struct frame *frame, const struct interface *interface,
			     const uint8_t destination[MAC_BYTES], const struct flow *flow,
			     const struct segment *segment)
{
	uint64_t content_sum = 0;

	if (!interface->traits.checksum_offload)
		content_sum = checksum_sum(
			segment_content_in(frame, interface, address_is_ipv4(&flow->local)),
			segment->option_length + segment->payload_length);
	write_headers(frame, interface, destination, flow, segment, content_sum);
}

OUT_OF_LINE static void reply_to_any(const struct packet *packet, struct segment reply,
				     uint64_t content_sum)
{
	write_headers(packet->frame, packet->interface, packet->reply_mac, &packet->flow, &reply,
		      content_sum);
	packet->frame->fate = FRAME_REPLY;
}

void segment_reply_summed(const struct packet *packet, const struct segment *reply,
			  uint64_t content_sum)
{
	if (LIKELY(packet->is_plain))
		plain_reply(packet, reply, content_sum);
	else
		reply_to_any(packet, *reply, content_sum);
}

void segment_reply(const struct packet *packet, const struct segment *reply)
{
	segment_reply_summed(packet, reply,
			     checksum_sum(segment_reply_content(packet),
					  reply->option_length + reply->payload_length));
}

void segment_reply_to_syn(const struct packet *packet, struct segment reply,
			  const struct syn_options *options)
{
	uint64_t sum;

	reply.option_length = write_syn_options(segment_reply_content(packet), options, &sum);
	segment_reply_summed(packet, &reply, sum);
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
