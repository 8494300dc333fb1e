#include "simulator/message.h"

#include <stdlib.h>

#include "harness/check.h"

static void write_chunks(struct bytes *out, struct span body, struct dice *dice)
{
	while (body.length) {
		size_t most = dice_percent(dice, 30) ? 20 : 5000;
		size_t length = dice_between(dice, 1, MIN(most, body.length));

		bytes_printf(out, "%zx%s\r\n", length, dice_percent(dice, 5) ? ";a=b" : "");
		bytes_append(out, (struct span){body.data, length});
		bytes_append(out, SPAN("\r\n"));
		body = span_after(body, length);
	}
	bytes_printf(out, "0\r\n%s\r\n", dice_percent(dice, 20) ? "X-Digest: 1\r\n" : "");
}

void message_write_body(struct bytes *out, enum framing framing, struct span body,
			struct dice *dice)
{
	if (framing == FRAMING_CHUNKED) {
		bytes_append(out, SPAN("Transfer-Encoding: chunked\r\n\r\n"));
		write_chunks(out, body, dice);
		return;
	}
	if (framing == FRAMING_COUNTED)
		bytes_printf(out, "Content-Length: %zu\r\n", body.length);
	bytes_append(out, SPAN("\r\n"));
	if (framing != FRAMING_NONE)
		bytes_append(out, body);
}

const char *message_field(const struct message *message, const char *prefix)
{
	const char *found = strstr(message->head.data, prefix);

	return found ? found + strlen(prefix) : NULL;
}

static enum message_stage stage_after_head(struct message *message, bool answers_head)
{
	const char *length = message_field(message, "\r\nContent-Length: ");
	bool is_chunked = message_field(message, "\r\nTransfer-Encoding: chunked\r\n");

	CHECK(!length || !is_chunked, "a head has two framings:\n%s", message->head.data);
	if (message->status / 100 == 1)
		return STAGE_HEAD;
	if (answers_head)
		return STAGE_COMPLETE;
	if (is_chunked)
		return STAGE_CHUNK_SIZE;
	if (!length)
		return message->status ? STAGE_UNTIL_CLOSE : STAGE_COMPLETE;
	message->remaining = strtoul(length, NULL, 10);
	return STAGE_COUNTED;
}

/* Takes the stream up to and including `ending`, if that has arrived. */
static bool take_through(struct message *message, struct span rest, struct span ending,
			 struct span *taken)
{
	const char *found = memmem(rest.data, rest.length, ending.data, ending.length);

	if (!found)
		return false;
	*taken = (struct span){rest.data, found - rest.data + ending.length};
	message->offset += taken->length;
	return true;
}

static bool read_head(struct message *message, struct span rest, bool answers_head)
{
	struct span head;

	if (!take_through(message, rest, SPAN("\r\n\r\n"), &head))
		return false;
	message->head.length = 0;
	bytes_append(&message->head, head);
	bytes_append(&message->head, (struct span){"", 1});
	bool is_reply = strncmp(message->head.data, "HTTP/1.1 ", 9) == 0;
	message->status = is_reply ? strtoul(message->head.data + 9, NULL, 10) : 0;
	message->stage = stage_after_head(message, answers_head);
	return true;
}

static bool read_line(struct message *message, struct span rest)
{
	struct span line;
	char *end;

	if (!take_through(message, rest, SPAN("\r\n"), &line))
		return false;
	if (message->stage == STAGE_CHUNK_SIZE) {
		message->remaining = strtoul(line.data, &end, 16);
		CHECK(end > line.data && *end == '\r', "a chunk's size line is not plain");
		message->stage = message->remaining ? STAGE_CHUNK : STAGE_TRAILERS;
	} else if (message->stage == STAGE_CHUNK_END) {
		CHECK(line.length == 2, "a chunk is longer than its size");
		message->stage = STAGE_CHUNK_SIZE;
	} else if (line.length == 2) {
		message->stage = STAGE_COMPLETE;
	}
	return true;
}

static bool read_bytes(struct message *message, struct span rest, bool stream_ended)
{
	bool until_close = message->stage == STAGE_UNTIL_CLOSE;

	if (!until_close) {
		rest.length = MIN(rest.length, message->remaining);
		message->remaining -= rest.length;
	}
	bytes_append(&message->body, rest);
	message->offset += rest.length;
	if (until_close ? !stream_ended : message->remaining > 0)
		return false;
	message->stage = message->stage == STAGE_CHUNK ? STAGE_CHUNK_END : STAGE_COMPLETE;
	return true;
}

bool message_read(struct message *message, struct span stream, bool stream_ended, bool answers_head)
{
	for (bool moved = true; moved;) {
		struct span rest = span_after(stream, message->offset);

		switch (message->stage) {
		case STAGE_HEAD:
			moved = read_head(message, rest, answers_head);
			break;
		case STAGE_CHUNK_SIZE:
		case STAGE_CHUNK_END:
		case STAGE_TRAILERS:
			moved = read_line(message, rest);
			break;
		case STAGE_COUNTED:
		case STAGE_CHUNK:
		case STAGE_UNTIL_CLOSE:
			moved = read_bytes(message, rest, stream_ended);
			break;
		case STAGE_COMPLETE:
			return true;
		}
	}
	return false;
}

void message_next(struct message *message)
{
	message->stage = STAGE_HEAD;
	message->body.length = 0;
}

void message_free(struct message *message)
{
	bytes_free(&message->head);
	bytes_free(&message->body);
}
