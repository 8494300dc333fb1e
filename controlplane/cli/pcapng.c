#include "controlplane/cli/pcapng.h"

#define BLOCK_SECTION 0x0a0d0d0a
#define BLOCK_INTERFACE 1
#define BLOCK_ENHANCED_PACKET 6

#define BYTE_ORDER_MAGIC 0x1a2b3c4d
#define LINK_ETHERNET 1

#define OPTION_INTERFACE_NAME 2
#define OPTION_TIME_RESOLUTION 9
#define OPTION_PACKET_FLAGS 2
#define FLAGS_INBOUND 1
#define FLAGS_OUTBOUND 2

#define BYTES_OF(object) ((struct span){(const char *)&(object), sizeof(object)})

struct option_header {
	uint16_t code;
	uint16_t length;
};

static const struct option_header end_of_options;

/* Each part is padded to 32 bits. */
static size_t write_block(FILE *out, uint32_t type, const struct span *parts, size_t count)
{
	uint32_t length = 3 * sizeof(uint32_t);

	for (size_t i = 0; i < count; i++)
		length += roundup(parts[i].length, 4);
	if (!out)
		return length;
	fwrite((uint32_t[]){type, length}, sizeof(uint32_t), 2, out);
	for (size_t i = 0; i < count; i++) {
		fwrite(parts[i].data, 1, parts[i].length, out);
		fwrite("\0\0\0", 1, -parts[i].length % 4, out);
	}
	fwrite(&length, sizeof(length), 1, out);
	return length;
}

size_t pcapng_write_section(FILE *out)
{
	struct {
		uint32_t magic;
		uint16_t major, minor;
		int64_t length;
	} section = {BYTE_ORDER_MAGIC, 1, 0, -1};

	return write_block(out, BLOCK_SECTION, &BYTES_OF(section), 1);
}

size_t pcapng_write_interface(FILE *out, struct span name)
{
	struct {
		uint16_t link, reserved;
		uint32_t longest_frame;
	} interface = {LINK_ETHERNET, 0, UINT16_MAX};
	struct option_header naming = {OPTION_INTERFACE_NAME, (uint16_t)name.length};
	struct option_header resolution = {OPTION_TIME_RESOLUTION, 1};
	uint8_t decimal_places = 9;
	struct span parts[] = {
		BYTES_OF(interface),  BYTES_OF(naming),         name,
		BYTES_OF(resolution), BYTES_OF(decimal_places), BYTES_OF(end_of_options)};

	return write_block(out, BLOCK_INTERFACE, parts, ARRAY_LENGTH(parts));
}

size_t pcapng_write_frame(FILE *out, const struct captured_frame *frame, uint64_t unix_ns,
			  const char *bytes)
{
	uint32_t header[] = {frame->port, unix_ns >> 32, (uint32_t)unix_ns, frame->length,
			     frame->length};
	uint32_t flags = frame->is_outbound ? FLAGS_OUTBOUND : FLAGS_INBOUND;
	struct option_header flagging = {OPTION_PACKET_FLAGS, sizeof(flags)};
	struct span parts[] = {BYTES_OF(header),
			       {bytes, frame->length},
			       BYTES_OF(flagging),
			       BYTES_OF(flags),
			       BYTES_OF(end_of_options)};

	return write_block(out, BLOCK_ENHANCED_PACKET, parts, ARRAY_LENGTH(parts));
}
