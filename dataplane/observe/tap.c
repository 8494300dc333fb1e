#include "observe/tap.h"

#include <net/ethernet.h>

#define VLAN_TAG_BYTES 4

/* Where each protocol has its two addresses. */
static const struct {
	uint16_t type;
	uint8_t source, destination, length;
} layouts[] = {
	{ETHERTYPE_IP, 12, 16, 4},
	{ETHERTYPE_IPV6, 8, 24, 16},
	{ETHERTYPE_ARP, 14, 24, 4},
};

static bool contains(const struct prefix *filter, const uint8_t *bytes, size_t length)
{
	struct address address = address_from_ipv4(0);

	memcpy(address.bytes + sizeof(address) - length, bytes, length);
	return prefix_contains(filter, &address);
}

/* 0 if the frame ends before it. */
static unsigned type_before(const struct frame *frame, unsigned end)
{
	return frame->length < end ? 0 : frame->data[end - 2] << 8 | frame->data[end - 1];
}

/* Not by the engine's parser: a frame that it refuses is what a capture is there to show. */
static bool involves(const struct frame *frame, const struct prefix *filter)
{
	unsigned start = ETHER_HDR_LEN;

	if (type_before(frame, start) == ETHERTYPE_VLAN)
		start += VLAN_TAG_BYTES;
	for (size_t i = 0; i < ARRAY_LENGTH(layouts); i++) {
		const uint8_t *packet = frame->data + start;
		size_t length = layouts[i].length;

		if (type_before(frame, start) == layouts[i].type)
			return frame->length >= start + layouts[i].destination + length &&
			       (contains(filter, packet + layouts[i].source, length) ||
				contains(filter, packet + layouts[i].destination, length));
	}
	return false;
}

static void record(struct tap *tap, const struct frame *frame, bool is_outbound, uint64_t now_ns)
{
	if (tap->has_filter && !involves(frame, &tap->filter))
		return;

	int slot = ring_slot_to_write(&tap->ring);
	if (slot == RING_NO_SLOT) {
		atomic_store_explicit(&tap->lost, tap->lost + 1, memory_order_relaxed);
		return;
	}

	struct tapped_frame *copy = &tap->slots[slot];
	copy->header = (struct captured_frame){now_ns, MIN(frame->length, sizeof(copy->data)),
					       frame->port, is_outbound};
	memcpy(copy->data, frame->data, copy->header.length);
	ring_finish_writing(&tap->ring);
}

OUT_OF_LINE void tap_sent(struct tap *tap, const struct frame *frame, uint64_t now_ns)
{
	record(tap, frame, true, now_ns);
}

OUT_OF_LINE void tap_arrivals(struct tap *tap, const struct frame *frames, unsigned count,
			      uint64_t now_ns)
{
	for (unsigned i = 0; i < count; i++)
		if (frames[i].visits == 0)
			record(tap, &frames[i], false, now_ns);
}

OUT_OF_LINE void tap_replies(struct tap *tap, const struct frame *frames, unsigned count,
			     uint64_t now_ns)
{
	for (unsigned i = 0; i < count; i++)
		if (frames[i].fate == FRAME_REPLY)
			record(tap, &frames[i], true, now_ns);
}
