/* Copies the frames that one lcore reads and sends, while a capture runs. */
#pragma once

#include "common/observing.h"
#include "net/frame.h"
#include "observe/ring.h"

struct tapped_frame {
	struct captured_frame header;
	uint8_t data[FRAME_ROOM_BYTES];
};

/* The control thread sets the filter and `lost` only while no lcore can see the tap as open. */
struct tap {
	atomic_bool is_open;
	bool has_filter;
	struct prefix filter;
	_Atomic uint64_t lost;
	struct ring ring;
	struct tapped_frame slots[RING_SLOTS];
};

/* `tap` may be NULL. */
static inline bool tap_is_open(const struct tap *tap)
{
	return tap && UNLIKELY(tap->is_open);
}

void tap_sent(struct tap *tap, const struct frame *frame, uint64_t now_ns);
/* Of a burst: before the engine has it, and once each frame has its fate. */
void tap_arrivals(struct tap *tap, const struct frame *frames, unsigned count, uint64_t now_ns);
void tap_replies(struct tap *tap, const struct frame *frames, unsigned count, uint64_t now_ns);
