/* HTTP messages as simulated hosts write and read them, with no code of the gateway's. */
#pragma once

#include "harness/dice.h"
#include "simulator/bytes.h"

enum framing {
	FRAMING_NONE,
	FRAMING_COUNTED,
	FRAMING_CHUNKED,
	FRAMING_UNTIL_CLOSE,
};

/* Ends a head with the framing's field and the blank line, and writes the body. */
void message_write_body(struct bytes *out, enum framing framing, struct span body,
			struct dice *dice);

enum message_stage {
	STAGE_HEAD,
	STAGE_COUNTED,
	STAGE_CHUNK_SIZE,
	STAGE_CHUNK,
	STAGE_CHUNK_END,
	STAGE_TRAILERS,
	STAGE_UNTIL_CLOSE,
	STAGE_COMPLETE,
};

/* Reads one message after another from a stream. Zeroed, it is at the stream's start. */
struct message {
	enum message_stage stage;
	size_t offset, remaining;
	struct bytes head; /* NUL-terminated */
	struct bytes body;
	unsigned status; /* 0 for a request; 1xx replies are skipped */
};

/* Reads as far as the stream goes, and says whether the message is complete. */
bool message_read(struct message *message, struct span stream, bool stream_ended,
		  bool answers_head);
void message_next(struct message *message);
void message_free(struct message *message);

/* The text after "\r\nName: ", or NULL. */
const char *message_field(const struct message *message, const char *prefix);
