/* The format is that of draft-ietf-opsawg-pcapng. */
#include "replay/pcapng.h"

#include <pcap/dlt.h>

#include "replay/allocate.h"

#define BYTE_ORDER_MAGIC 0x1a2b3c4d
#define MOST_BLOCK_BYTES (16u << 20)
#define LINKTYPE_RAW 101 /* the one known link type that has another DLT_ number */
#define RESOLUTION_IS_BINARY 0x80

enum block_type {
	BLOCK_INTERFACE = 1,
	BLOCK_SIMPLE_PACKET = 3,
	BLOCK_ENHANCED_PACKET = 6,
	BLOCK_SECTION = 0x0a0d0d0a,
};

enum interface_option {
	OPTION_RESOLUTION = 9,
	OPTION_TIME_OFFSET = 14,
};

bool file_is_pcapng(FILE *file)
{
	uint32_t type = 0;
	bool is_pcapng = fread(&type, sizeof(type), 1, file) == 1 && type == BLOCK_SECTION;

	rewind(file);
	return is_pcapng;
}

static bool fail(struct pcapng *reader, const char *damage)
{
	reader->damage = damage;
	return false;
}

static struct span take(struct pcapng *reader, struct span *body, size_t length)
{
	struct span taken = {body->data, MIN(length, body->length)};

	if (taken.length < length)
		fail(reader, "a block is too short for what it holds");
	*body = span_after(*body, taken.length);
	return taken;
}

/* Unsigned, of any width. */
static uint64_t number_in(const struct pcapng *reader, struct span bytes)
{
	uint64_t number = 0;

	for (size_t i = 0; i < bytes.length; i++)
		number = number << 8 |
			 (uint8_t)bytes.data[reader->is_big_endian ? i : bytes.length - 1 - i];
	return number;
}

static uint64_t take_number(struct pcapng *reader, struct span *body, size_t width)
{
	return number_in(reader, take(reader, body, width));
}

/* A block is its type, its length, a body, and its length again. */
static bool read_block(struct pcapng *reader, uint32_t *type, struct span *body)
{
	char start[12];
	size_t got = fread(start, 1, sizeof(start), reader->file);

	if (got < sizeof(start))
		return fail(reader, got || ferror(reader->file) ? "it is cut off" : NULL);
	*type = (uint32_t)number_in(reader, (struct span){start, 4});
	if (*type == BLOCK_SECTION) {
		reader->is_big_endian = start[8] == BYTE_ORDER_MAGIC >> 24;
		reader->interface_count = 0;
	}

	uint64_t length = number_in(reader, (struct span){start + 4, 4});
	if (length < sizeof(start) || length > MOST_BLOCK_BYTES)
		return fail(reader, "a block has an impossible length");

	size_t body_bytes = length - sizeof(start);
	reader->block = reallocate(reader->block, body_bytes + 4);
	memcpy(reader->block, start + 8, 4);
	if (fread(reader->block + 4, 1, body_bytes, reader->file) < body_bytes)
		return fail(reader, "it is cut off");
	*body = (struct span){reader->block, body_bytes};
	return number_in(reader, (struct span){reader->block + body_bytes, 4}) == length ||
	       fail(reader, "a block's two lengths differ");
}

static void add_interface(struct pcapng *reader, struct span body)
{
	int link = (int)take_number(reader, &body, 2);
	struct pcapng_interface added = {link == LINKTYPE_RAW ? DLT_RAW : link, .resolution = 6};

	take(reader, &body, 6);
	while (body.length > 0) {
		uint64_t code = take_number(reader, &body, 2);
		struct span value = take(reader, &body, take_number(reader, &body, 2));

		take(reader, &body, -value.length % 4);
		if (code == OPTION_RESOLUTION)
			added.resolution = (uint8_t)number_in(reader, value);
		else if (code == OPTION_TIME_OFFSET)
			added.offset_s = number_in(reader, value);
	}
	if (reader->interface_count == PCAPNG_MOST_INTERFACES)
		fail(reader, "it has too many interfaces");
	else
		reader->interfaces[reader->interface_count++] = added;
}

static uint64_t unix_ns_of(const struct pcapng_interface *interface, uint64_t ticks)
{
	unsigned __int128 ns = (unsigned __int128)ticks * NS_PER_S;
	unsigned exponent = interface->resolution & ~RESOLUTION_IS_BINARY;

	if (interface->resolution & RESOLUTION_IS_BINARY)
		ns >>= exponent;
	else
		while (exponent-- > 0)
			ns /= 10;
	return (uint64_t)ns + interface->offset_s * NS_PER_S;
}

/* A simple packet is of the first interface, and has no time of its own. */
static bool read_packet(struct pcapng *reader, bool is_simple, struct span body,
			struct stored_frame *frame)
{
	uint64_t index = is_simple ? 0 : take_number(reader, &body, 4), length = 0;

	if (index >= reader->interface_count)
		return fail(reader, "a frame is of an interface that was not described");
	if (!is_simple) {
		uint64_t ticks = take_number(reader, &body, 4) << 32;

		ticks |= take_number(reader, &body, 4);
		reader->last_unix_ns = unix_ns_of(&reader->interfaces[index], ticks);
		length = take_number(reader, &body, 4);
	}
	frame->link = reader->interfaces[index].link;
	frame->unix_ns = reader->last_unix_ns;
	frame->wire_length = (uint32_t)take_number(reader, &body, 4);
	frame->bytes =
		take(reader, &body, is_simple ? MIN(frame->wire_length, body.length) : length);
	return !reader->damage;
}

bool pcapng_next(struct pcapng *reader, struct stored_frame *frame)
{
	struct span body;
	uint32_t type;

	while (!reader->damage && read_block(reader, &type, &body)) {
		if (type == BLOCK_ENHANCED_PACKET || type == BLOCK_SIMPLE_PACKET)
			return read_packet(reader, type == BLOCK_SIMPLE_PACKET, body, frame);
		if (type == BLOCK_INTERFACE)
			add_interface(reader, body);
	}
	return false;
}

void pcapng_close(struct pcapng *reader)
{
	fclose(reader->file);
	deallocate(reader->block);
}
