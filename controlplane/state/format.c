#include "controlplane/state/format.h"

#include <stdio.h>
#include <zlib.h>

#include "controlplane/system.h"

#define MAGIC SPAN("RUSHGATE")
#define VERSION_BYTES 4
#define CHECKSUM_BYTES 4
#define LENGTH_BYTES 2
#define TIME_BYTES 8
#define IPV4_BYTES 4
#define IPV6_BYTES 16
#define MOST_RECORD_BYTES (1 + LENGTH_BYTES + TIME_BYTES + MAX(LIST_MAX_KEY_BYTES, LIST_MEMO_BYTES))

/* These numbers are on disk. */
enum record_type {
	RECORD_LIST_NAME = 1,
	RECORD_MEMO = 2,
	RECORD_MEMBER = 3,
	RECORD_BAN = 4,
	RECORD_UNWRITTEN_MEMBER = 5,
	RECORD_UNWRITTEN_BAN = 6,
	RECORD_UNWRITTEN_REMOVAL = 7,
	RECORD_BAN_MEMO = 8,
	RECORD_UNITS = 9, /* the number lies where a ban's end does */
};

static bool has_number(enum record_type type)
{
	return type == RECORD_BAN || type == RECORD_UNWRITTEN_BAN || type == RECORD_UNITS;
}

static bool is_unwritten_record(enum record_type type)
{
	return type >= RECORD_UNWRITTEN_MEMBER && type <= RECORD_UNWRITTEN_REMOVAL;
}

static uint8_t *put_number(uint8_t *out, uint64_t number, unsigned bytes)
{
	while (bytes-- > 0)
		*out++ = (uint8_t)(number >> 8 * bytes);
	return out;
}

static uint8_t *make_room(struct state_image *image)
{
	if (image->capacity - image->length < MOST_RECORD_BYTES) {
		image->capacity = MAX(2 * image->capacity, 4096);
		image->bytes = must_have(realloc(image->bytes, image->capacity));
	}
	return image->bytes + image->length;
}

static void add_record(struct state_image *image, enum record_type type, int64_t until_ms,
		       struct span text)
{
	unsigned time_bytes = has_number(type) ? TIME_BYTES : 0;
	uint8_t *out = make_room(image);

	*out++ = type;
	out = put_number(out, time_bytes + text.length, LENGTH_BYTES);
	out = put_number(out, until_ms, time_bytes);
	memcpy(out, text.data, text.length);
	image->length = out + text.length - image->bytes;
}

void state_image_begin(struct state_image *image, const struct list *list)
{
	uint8_t *out = mempcpy(make_room(image), MAGIC.data, MAGIC.length);

	image->length = put_number(out, STATE_FORMAT_VERSION, VERSION_BYTES) - image->bytes;
	add_record(image, RECORD_LIST_NAME, 0, span_of(list_names[list->id]));
	add_record(image, RECORD_MEMO, 0, span_of(list->memo));
	if (list->ban_memo[0])
		add_record(image, RECORD_BAN_MEMO, 0, span_of(list->ban_memo));
}

static struct span write_prefix(struct span key, char out[IPV6_BYTES + 1])
{
	struct prefix prefix = key_prefix(key);
	bool is_ipv4 = address_is_ipv4(&prefix.address);
	size_t bytes = is_ipv4 ? IPV4_BYTES : IPV6_BYTES;

	memcpy(out, prefix.address.bytes + IPV6_BYTES - bytes, bytes);
	out[bytes] = (char)(prefix.length - (is_ipv4 ? PREFIX_IPV4_BASE : 0));
	return (struct span){out, bytes + 1};
}

void state_image_add(struct state_image *image, enum list_id list, enum change_kind kind,
		     struct span key, int64_t until_ms, bool is_unwritten)
{
	static const enum record_type types[][2] = {
		[CHANGE_ADD] = {RECORD_MEMBER, RECORD_UNWRITTEN_MEMBER},
		[CHANGE_BAN] = {RECORD_BAN, RECORD_UNWRITTEN_BAN},
		[CHANGE_REMOVE] = {RECORD_UNWRITTEN_REMOVAL, RECORD_UNWRITTEN_REMOVAL},
		[CHANGE_UNITS] = {RECORD_UNITS, RECORD_UNITS},
	};
	char prefix[IPV6_BYTES + 1];

	add_record(image, types[kind][is_unwritten], until_ms,
		   list_holds_prefixes(list) ? write_prefix(key, prefix) : key);
}

void state_image_seal(struct state_image *image)
{
	uint8_t *out = make_room(image);

	put_number(out, crc32_z(0, image->bytes, image->length), CHECKSUM_BYTES);
	image->length += CHECKSUM_BYTES;
}

void state_image_free(struct state_image *image)
{
	free(image->bytes);
	*image = (struct state_image){0};
}

/* The caller has checked the length. */
static uint64_t take_number(struct span *rest, unsigned bytes)
{
	uint64_t number = 0;

	for (unsigned i = 0; i < bytes; i++)
		number = number << 8 | (uint8_t)rest->data[i];
	*rest = span_after(*rest, bytes);
	return number;
}

static bool take_record(struct span *rest, unsigned *type, struct span *body)
{
	if (rest->length < 1 + LENGTH_BYTES)
		return false;
	*type = take_number(rest, 1);
	body->length = take_number(rest, LENGTH_BYTES);
	body->data = rest->data;
	if (body->length > rest->length)
		return false;
	*rest = span_after(*rest, body->length);
	return true;
}

/* Strict, because the dataplane hangs up on a prefix that it finds wrong. */
static bool read_prefix(struct span text, struct prefix *prefix)
{
	size_t bytes = text.length - 1;

	if (bytes != IPV4_BYTES && bytes != IPV6_BYTES)
		return false;

	unsigned length = (uint8_t)text.data[bytes] + (bytes == IPV4_BYTES ? PREFIX_IPV4_BASE : 0);
	if (length > PREFIX_HOST_LENGTH)
		return false;
	*prefix = (struct prefix){{.bytes = {[10] = 0xff, 0xff}}, (uint8_t)length};
	memcpy(prefix->address.bytes + IPV6_BYTES - bytes, text.data, bytes);

	struct address network = address_masked(&prefix->address, length);
	return address_equal(&network, &prefix->address);
}

static bool is_sound_key(enum list_id list, struct span key)
{
	struct span item, second;

	if (!list_is_per_item(list))
		return key.length > 0 && key.length <= MESSAGE_MAX_TEXT_BYTES;
	return pair_key_split(key, &item, &second) &&
	       (list != LIST_STOCK || second.length == sizeof(uint64_t));
}

static bool read_change(enum record_type type, struct span body, struct change *change)
{
	struct prefix prefix;

	change->until_ms = 0;
	change->kind = type == RECORD_UNWRITTEN_REMOVAL ? CHANGE_REMOVE : CHANGE_ADD;
	if (list_is_per_item(change->list)
		    ? type != (change->list == LIST_STOCK ? RECORD_UNITS : RECORD_MEMBER)
		    : type == RECORD_UNITS)
		return false;
	if (has_number(type)) {
		if (body.length < TIME_BYTES)
			return false;
		change->kind = type == RECORD_UNITS ? CHANGE_UNITS : CHANGE_BAN;
		change->until_ms = (int64_t)take_number(&body, TIME_BYTES);
	}
	if (list_holds_prefixes(change->list)) {
		if (!read_prefix(body, &prefix))
			return false;
		body = prefix_key(&prefix);
	}
	if (!is_sound_key(change->list, body))
		return false;
	change_set_key(change, body);
	return true;
}

/* Without `visit` it only checks. */
static bool read_records(struct span rest, struct list *list, state_visitor *visit, void *context)
{
	struct change change = {.list = list->id};
	struct span body;
	unsigned type;

	if (!take_record(&rest, &type, &body) || type != RECORD_LIST_NAME ||
	    !span_equal(body, span_of(list_names[list->id])))
		return false;
	while (rest.length > 0) {
		if (!take_record(&rest, &type, &body))
			return false;
		if ((type == RECORD_MEMO || type == RECORD_BAN_MEMO) && visit)
			snprintf(type == RECORD_MEMO ? list->memo : list->ban_memo, LIST_MEMO_BYTES,
				 "%.*s", (int)body.length, body.data);
		if (type < RECORD_MEMBER || type == RECORD_BAN_MEMO || type > RECORD_UNITS)
			continue;
		if (!read_change(type, body, &change))
			return false;
		if (visit)
			visit(context, &change, is_unwritten_record(type));
	}
	return true;
}

enum state_reading state_image_read(const struct state_image *image, struct list *list,
				    state_visitor *visit, void *context)
{
	if (image->length < MAGIC.length + VERSION_BYTES + CHECKSUM_BYTES ||
	    memcmp(image->bytes, MAGIC.data, MAGIC.length) != 0)
		return STATE_DAMAGED;

	struct span rest = {(const char *)image->bytes, image->length - CHECKSUM_BYTES};
	struct span checksum = {rest.data + rest.length, CHECKSUM_BYTES};
	if (take_number(&checksum, CHECKSUM_BYTES) != crc32_z(0, image->bytes, rest.length))
		return STATE_DAMAGED;

	rest = span_after(rest, MAGIC.length);
	uint64_t version = take_number(&rest, VERSION_BYTES);
	if (version > STATE_FORMAT_VERSION)
		return STATE_NEWER;
	if (version == 0 || !read_records(rest, list, NULL, NULL))
		return STATE_DAMAGED;
	read_records(rest, list, visit, context);
	return STATE_SOUND;
}
