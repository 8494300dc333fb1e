#include "simulator/agenda.h"

#include <stdlib.h>

#include "harness/check.h"

#define MAX_HAPPENINGS 200000

/* Reused, because a sanitizer makes each allocation dear. */
static struct parcel {
	struct packet packet;
	struct parcel *next_spare;
	char bytes[FRAME_ROOM_BYTES];
} * spare_parcels;

/* A binary heap whose root is element 1. */
static struct happening heap[MAX_HAPPENINGS + 1];
static size_t count;
static uint32_t serial;

static bool precedes(const struct happening *a, const struct happening *b)
{
	return a->time_ns != b->time_ns ? a->time_ns < b->time_ns : a->serial < b->serial;
}

void agenda_add(uint64_t time_ns, enum happening_kind kind, void *subject)
{
	struct happening added = {time_ns, serial++, kind, subject};
	size_t hole = ++count;

	CHECK(count <= MAX_HAPPENINGS, "packets multiply without end");
	for (; hole > 1 && precedes(&added, &heap[hole / 2]); hole /= 2)
		heap[hole] = heap[hole / 2];
	heap[hole] = added;
}

void agenda_add_packet(uint64_t time_ns, enum happening_kind kind, const struct packet *packet)
{
	struct parcel *copy = spare_parcels ?: calloc(1, sizeof(*copy));

	CHECK(copy, "out of memory");
	spare_parcels = copy->next_spare;
	copy->packet = *packet;
	copy->packet.payload.data = copy->bytes;
	char *options = span_put(copy->bytes, packet->payload);
	copy->packet.tcp.raw_options.data = options;
	span_put(options, packet->tcp.raw_options);
	agenda_add(time_ns, kind, &copy->packet);
}

void agenda_release_packet(struct packet *packet)
{
	struct parcel *parcel = CONTAINER_OF(packet, struct parcel, packet);

	parcel->next_spare = spare_parcels;
	spare_parcels = parcel;
}

uint64_t agenda_next_ns(void)
{
	return count ? heap[1].time_ns : NEVER_NS;
}

bool agenda_take_due(uint64_t now_ns, struct happening *happening)
{
	if (agenda_next_ns() > now_ns)
		return false;
	*happening = heap[1];

	struct happening last = heap[count--];
	size_t hole = 1;
	for (size_t child; (child = 2 * hole) <= count; hole = child) {
		if (child < count && precedes(&heap[child + 1], &heap[child]))
			child++;
		if (!precedes(&heap[child], &last))
			break;
		heap[hole] = heap[child];
	}
	heap[hole] = last;
	return true;
}
