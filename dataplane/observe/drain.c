#include "observe/drain.h"

unsigned drain_samples(struct sample_ring *rings, unsigned ring_count, struct sample *out,
		       unsigned room)
{
	for (unsigned count = 0; count < room; count++) {
		const struct sample *oldest = NULL;
		struct ring *source = NULL;

		for (struct sample_ring *each = rings; each < rings + ring_count; each++) {
			int slot = ring_slot_to_read(&each->ring);

			if (slot != RING_NO_SLOT &&
			    (!oldest || each->slots[slot].time_ns < oldest->time_ns)) {
				oldest = &each->slots[slot];
				source = &each->ring;
			}
		}
		if (!oldest)
			return count;
		out[count] = *oldest;
		ring_finish_reading(source);
	}
	return room;
}

size_t drain_taps(struct tap *taps, unsigned tap_count, char *out, size_t room, bool *has_more)
{
	for (size_t used = 0;;) {
		const struct tapped_frame *oldest = NULL;
		struct ring *source = NULL;

		for (struct tap *each = taps; each < taps + tap_count; each++) {
			int slot = ring_slot_to_read(&each->ring);

			if (slot != RING_NO_SLOT && (!oldest || each->slots[slot].header.time_ns <
									oldest->header.time_ns)) {
				oldest = &each->slots[slot];
				source = &each->ring;
			}
		}
		*has_more = oldest != NULL;

		size_t length = oldest ? sizeof(oldest->header) + oldest->header.length : 0;
		if (!oldest || length > room - used)
			return used;
		memcpy(out + used, oldest, length);
		used += length;
		ring_finish_reading(source);
	}
}
