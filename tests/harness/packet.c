#include "harness/packet.h"

#include "harness/check.h"

enum {
	TYPE_IPV4 = 0x0800,
	TYPE_ARP = 0x0806,
	TYPE_VLAN = 0x8100,
	TYPE_IPV6 = 0x86dd,
};

enum {
	OPTION_END,
	OPTION_NOTHING,
	OPTION_MSS,
	OPTION_SCALE,
	OPTION_SACK_PERMITTED,
	OPTION_SACK,
};

#define DONT_FRAGMENT 0x4000
#define ARP_BYTES 28
#define ARP_PREAMBLE "\0\1\x08\0\6\4" /* Ethernet, IPv4, and the lengths of their addresses */

/* Where the headers of an IP frame lie. */
struct layers {
	size_t ip, transport, end;
	uint8_t protocol;
	bool is_ipv4;
};

static uint16_t get16(const uint8_t *at)
{
	return (uint16_t)(at[0] << 8 | at[1]);
}

static uint32_t get32(const uint8_t *at)
{
	return (uint32_t)get16(at) << 16 | get16(at + 2);
}

static uint8_t *put16(uint8_t *at, unsigned value)
{
	at[0] = (uint8_t)(value >> 8);
	at[1] = (uint8_t)value;
	return at + 2;
}

static uint8_t *put32(uint8_t *at, uint32_t value)
{
	return put16(put16(at, value >> 16), value & 0xffff);
}

static uint8_t *put_address(uint8_t *at, const struct address *address)
{
	return address_is_ipv4(address) ? mempcpy(at, address->bytes + 12, 4)
					: mempcpy(at, address->bytes, 16);
}

static struct address get_address(const uint8_t *at, bool is_ipv4)
{
	struct address address;

	if (is_ipv4)
		return address_from_ipv4(htonl(get32(at)));
	memcpy(address.bytes, at, sizeof(address.bytes));
	return address;
}

/* Not instrumented: a byte at a time under a sanitizer, it would be most of a simulation's cost. */
__attribute__((no_sanitize("address", "undefined"))) uint16_t
packet_sum(const uint8_t *bytes, size_t length, uint32_t initial)
{
	uint64_t sum = initial;

	for (; length >= 2; bytes += 2, length -= 2)
		sum += (unsigned)(bytes[0] << 8 | bytes[1]);
	if (length)
		sum += (unsigned)(bytes[0] << 8);
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return (uint16_t)sum;
}

static size_t link_bytes(const uint8_t *frame)
{
	return PACKET_LINK_BYTES + (get16(frame + 12) == TYPE_VLAN ? 4 : 0);
}

static bool find_layers(const uint8_t *frame, size_t length, struct layers *layers)
{
	if (length < PACKET_LINK_BYTES || length < link_bytes(frame) + 20)
		return false;
	size_t start = link_bytes(frame);
	const uint8_t *ip = frame + start;

	if (get16(ip - 2) == TYPE_IPV4)
		*layers = (struct layers){start, start + (ip[0] & 15) * 4, start + get16(ip + 2),
					  ip[9], true};
	else if (get16(ip - 2) == TYPE_IPV6)
		*layers = (struct layers){start, start + 40, start + 40 + get16(ip + 4), ip[6],
					  false};
	else
		return false;
	return layers->transport >= start + 20 && layers->transport <= layers->end &&
	       layers->end <= length;
}

static uint16_t pseudo_header_sum(const uint8_t *frame, const struct layers *layers)
{
	uint32_t rest = layers->protocol + (layers->end - layers->transport);

	if (layers->protocol == IPPROTO_ICMP)
		return 0;
	return layers->is_ipv4 ? packet_sum(frame + layers->ip + 12, 8, rest)
			       : packet_sum(frame + layers->ip + 8, 32, rest);
}

static uint16_t transport_sum(const uint8_t *frame, const struct layers *layers)
{
	return packet_sum(frame + layers->transport, layers->end - layers->transport,
			  pseudo_header_sum(frame, layers));
}

void packet_mend_checksums(uint8_t *frame, size_t length)
{
	struct layers layers;

	if (!find_layers(frame, length, &layers))
		return;
	if (layers.is_ipv4) {
		uint8_t *ip = frame + layers.ip;

		put16(ip + 10, 0);
		put16(ip + 10, (uint16_t)~packet_sum(ip, layers.transport - layers.ip, 0));
	}
	size_t field = layers.transport + (layers.protocol == IPPROTO_TCP ? 16 : 2);
	if (field + 2 <= layers.end) {
		put16(frame + field, 0);
		put16(frame + field, (uint16_t)~transport_sum(frame, &layers));
	}
}

const char *packet_finish_offload(const struct frame *frame)
{
	struct layers layers;

	if (!find_layers(frame->data, frame->length, &layers) || layers.protocol != IPPROTO_TCP)
		return "offload is asked for a frame that is not TCP";
	if (frame->offload_link_bytes != layers.ip ||
	    frame->offload_ip_bytes != layers.transport - layers.ip)
		return "the offload's header lengths are wrong";
	if (layers.is_ipv4 && get16(frame->data + layers.ip + 10) != 0)
		return "the IPv4 checksum is not 0 for the offload";
	if (get16(frame->data + layers.transport + 16) != pseudo_header_sum(frame->data, &layers))
		return "the TCP checksum is not the pseudo-header's sum";
	packet_mend_checksums(frame->data, frame->length);
	return NULL;
}

static uint8_t *write_options(const struct packet_tcp *tcp, uint8_t *at)
{
	if (tcp->mss)
		at = put16(put16(at, OPTION_MSS << 8 | 4), tcp->mss);
	if (tcp->has_scale)
		at = put32(at, OPTION_NOTHING << 24 | OPTION_SCALE << 16 | 3 << 8 | tcp->scale);
	if (tcp->sack_permitted)
		at = put16(at, OPTION_SACK_PERMITTED << 8 | 2);
	if (tcp->sack_count)
		at = put16(at, OPTION_SACK << 8 | (2 + 8 * tcp->sack_count));
	for (unsigned i = 0; i < tcp->sack_count; i++)
		at = put32(put32(at, tcp->sacks[i].start), tcp->sacks[i].end);
	return (uint8_t *)span_put((char *)at, tcp->raw_options);
}

static uint8_t *write_tcp(const struct packet_tcp *tcp, uint8_t *start)
{
	uint8_t *at = put16(put16(start, tcp->source_port), tcp->destination_port);

	at = put32(put32(at, tcp->sequence), tcp->ack);
	at = put32(put16(put16(at, tcp->flags), tcp->window), 0);
	at = write_options(tcp, at);
	while ((at - start) % 4)
		*at++ = OPTION_END;
	start[12] = (uint8_t)((at - start) / 4 << 4);
	return at;
}

static uint8_t *write_ip(const struct packet *packet, uint8_t *ip)
{
	bool is_ipv4 = address_is_ipv4(&packet->source);
	uint8_t *transport = ip + (is_ipv4 ? 20 : 40), *end;
	unsigned protocol = IPPROTO_TCP, hops = packet->hop_limit ? packet->hop_limit : 255;

	if (packet->kind == PACKET_TCP) {
		end = write_tcp(&packet->tcp, transport);
	} else {
		protocol = is_ipv4 ? IPPROTO_ICMP : IPPROTO_ICMPV6;
		end = put16(transport, packet->icmp.type << 8 | packet->icmp.code);
		end = put32(put16(end, 0), packet->icmp.word);
	}
	CHECK(end - ip + packet->payload.length <= FRAME_ROOM_BYTES - 18, "a packet is too long");
	end = (uint8_t *)span_put((char *)end, packet->payload);

	uint8_t *at;
	if (is_ipv4) {
		at = put32(put16(put16(ip, 0x4500), end - ip),
			   packet->may_fragment ? 0 : DONT_FRAGMENT);
		at = put16(put16(at, hops << 8 | protocol), 0);
	} else {
		at = put16(put16(put32(ip, 6u << 28), end - transport), protocol << 8 | hops);
	}
	put_address(put_address(at, &packet->source), &packet->destination);
	return end;
}

static uint8_t *write_arp(const struct packet *packet, uint8_t *at)
{
	at = put16(mempcpy(at, ARP_PREAMBLE, 6), packet->arp.operation);
	at = put_address(mempcpy(at, &packet->arp.sender, MAC_BYTES), &packet->source);
	return put_address(mempcpy(at, &packet->arp.target, MAC_BYTES), &packet->destination);
}

size_t packet_write(const struct packet *packet, uint8_t *out)
{
	uint8_t *at = mempcpy(out, &packet->destination_mac, MAC_BYTES);

	at = mempcpy(at, &packet->source_mac, MAC_BYTES);
	if (packet->vlan)
		at = put16(put16(at, TYPE_VLAN), packet->vlan);
	if (packet->kind == PACKET_ARP)
		at = write_arp(packet, put16(at, TYPE_ARP));
	else
		at = write_ip(packet,
			      put16(at, address_is_ipv4(&packet->source) ? TYPE_IPV4 : TYPE_IPV6));
	while (at - out < PACKET_PADDED_BYTES)
		*at++ = '#';
	packet_mend_checksums(out, at - out);
	return at - out;
}

static void read_option(const uint8_t *option, struct packet_tcp *tcp)
{
	unsigned kind = option[0], length = option[1];

	if (kind == OPTION_MSS && length == 4) {
		tcp->mss = get16(option + 2);
	} else if (kind == OPTION_SCALE && length == 3) {
		tcp->has_scale = true;
		tcp->scale = option[2];
	} else if (kind == OPTION_SACK_PERMITTED && length == 2) {
		tcp->sack_permitted = true;
	} else if (kind == OPTION_SACK && length > 2 && length % 8 == 2) {
		tcp->sack_count = length / 8;
		for (unsigned i = 0; i < tcp->sack_count; i++)
			tcp->sacks[i] = (struct sequence_range){get32(option + 2 + 8 * i),
								get32(option + 6 + 8 * i)};
	} else {
		tcp->has_other_options = true;
	}
}

static const char *read_tcp(const uint8_t *start, size_t length, struct packet *packet)
{
	size_t header = length < 20 ? 0 : (start[12] >> 4) * 4;

	if (header < 20 || header > length)
		return "the TCP header's length is wrong";
	if ((start[12] & 15) || get16(start + 18))
		return "reserved bits or the urgent pointer are set";
	packet->kind = PACKET_TCP;
	packet->payload = (struct span){(const char *)start + header, length - header};
	packet->tcp = (struct packet_tcp){
		.source_port = get16(start),
		.destination_port = get16(start + 2),
		.sequence = get32(start + 4),
		.ack = get32(start + 8),
		.flags = start[13],
		.window = get16(start + 14),
		.raw_options = {(const char *)start + 20, header - 20},
	};
	for (size_t at = 20; at < header && start[at] != OPTION_END;) {
		if (start[at] == OPTION_NOTHING) {
			at++;
			continue;
		}
		if (at + 2 > header || start[at + 1] < 2 || at + start[at + 1] > header)
			return "a TCP option's length is wrong";
		read_option(start + at, &packet->tcp);
		at += start[at + 1];
	}
	return NULL;
}

static const char *read_ip(const uint8_t *frame, size_t length, struct packet *packet)
{
	struct layers layers;

	if (!find_layers(frame, length, &layers))
		return "it is neither ARP nor a whole IP packet";
	const uint8_t *ip = frame + layers.ip, *transport = frame + layers.transport;
	size_t transport_bytes = layers.end - layers.transport;

	if (ip[0] >> 4 != (layers.is_ipv4 ? 4 : 6))
		return "the IP version is wrong";
	if (length > MAX(layers.end, PACKET_PADDED_BYTES + 4))
		return "bytes follow the IP packet";
	if (layers.is_ipv4 && packet_sum(ip, layers.transport - layers.ip, 0) != 0xffff)
		return "the IPv4 checksum is wrong";
	if (layers.is_ipv4 && (get16(ip + 6) & ~DONT_FRAGMENT))
		return "it is a fragment";
	if (transport_sum(frame, &layers) != 0xffff)
		return "the transport checksum is wrong";
	packet->source = get_address(ip + (layers.is_ipv4 ? 12 : 8), layers.is_ipv4);
	packet->destination = get_address(ip + (layers.is_ipv4 ? 16 : 24), layers.is_ipv4);
	packet->hop_limit = ip[layers.is_ipv4 ? 8 : 7];
	packet->may_fragment = layers.is_ipv4 && !(get16(ip + 6) & DONT_FRAGMENT);
	if (layers.protocol == IPPROTO_TCP)
		return read_tcp(transport, transport_bytes, packet);
	if (layers.protocol != (layers.is_ipv4 ? IPPROTO_ICMP : IPPROTO_ICMPV6) ||
	    transport_bytes < 8)
		return "it is neither TCP nor ICMP";
	packet->kind = PACKET_ICMP;
	packet->icmp = (struct packet_icmp){transport[0], transport[1], get32(transport + 4)};
	packet->payload = (struct span){(const char *)transport + 8, transport_bytes - 8};
	return NULL;
}

const char *packet_read(const uint8_t *frame, size_t length, struct packet *packet)
{
	*packet = (struct packet){0};
	if (length < PACKET_LINK_BYTES || length < link_bytes(frame) + ARP_BYTES)
		return "it is too short";
	const uint8_t *body = frame + link_bytes(frame);

	memcpy(&packet->destination_mac, frame, MAC_BYTES);
	memcpy(&packet->source_mac, frame + MAC_BYTES, MAC_BYTES);
	if (get16(frame + 12) == TYPE_VLAN)
		packet->vlan = get16(frame + 14) & 0xfff;
	if (get16(body - 2) != TYPE_ARP)
		return read_ip(frame, length, packet);
	if (memcmp(body, ARP_PREAMBLE, 6) != 0)
		return "it is ARP for other protocols";
	packet->kind = PACKET_ARP;
	packet->arp.operation = get16(body + 6);
	memcpy(&packet->arp.sender, body + 8, MAC_BYTES);
	memcpy(&packet->arp.target, body + 18, MAC_BYTES);
	packet->source = get_address(body + 14, true);
	packet->destination = get_address(body + 24, true);
	return NULL;
}

static void print_tcp(FILE *out, const struct packet *packet)
{
	const struct packet_tcp *tcp = &packet->tcp;

	fputc('[', out);
	for (unsigned bit = 0; bit < 8; bit++)
		if (tcp->flags & 1u << bit)
			fputc("FSRP.UEW"[bit], out);
	fprintf(out, "] seq %u ack %u win %u", tcp->sequence, tcp->ack, tcp->window);
	if (tcp->flags & SYN)
		fprintf(out, " mss %u scale %d%s", tcp->mss, tcp->has_scale ? tcp->scale : -1,
			tcp->sack_permitted ? " sack" : "");
	for (unsigned i = 0; i < tcp->sack_count; i++)
		fprintf(out, " {%u:%u}", tcp->sacks[i].start, tcp->sacks[i].end);
	if (packet->payload.length)
		fprintf(out, " length %zu: ", packet->payload.length);
	for (size_t i = 0; i < MIN(packet->payload.length, 40); i++) {
		char c = packet->payload.data[i];

		fputc(c >= ' ' && c <= '~' ? c : '.', out);
	}
}

void packet_print(FILE *out, const struct packet *packet)
{
	struct socket_address source = {packet->source, packet->tcp.source_port};
	struct socket_address destination = {packet->destination, packet->tcp.destination_port};
	char from[ADDRESS_TEXT_BYTES], to[ADDRESS_TEXT_BYTES];

	fprintf(out, "%s > %s ", socket_address_format(&source, from),
		socket_address_format(&destination, to));
	if (packet->kind == PACKET_TCP)
		print_tcp(out, packet);
	else if (packet->kind == PACKET_ICMP)
		fprintf(out, "ICMP type %u code %u", packet->icmp.type, packet->icmp.code);
	else
		fprintf(out, "ARP operation %u", packet->arp.operation);
	fputc('\n', out);
}
