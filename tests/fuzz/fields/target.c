/* Keys in bodies. JSON is held against jansson; in forms, no bytes may hide a planted key. */
#include <jansson.h>

#include "fuzz/fuzz.h"
#include "http/lookup.h"
#include "http/syntax.h"

#define JSON SPAN("application/json")
#define FORM SPAN("application/x-www-form-urlencoded")
#define MULTIPART SPAN("multipart/form-data; boundary=b")
#define PLANTED_PART "--b\r\nContent-Disposition: form-data; name=sku\r\n\r\nplanted\r\n"
#define MAX_INPUT_BYTES 16384

struct answer {
	enum http_lookup result;
	struct span value; /* until the next question */
};

/* The scratch is no larger than the body, which must be enough. */
static struct answer ask(struct span type, struct span body, enum source_kind kind,
			 const char *name)
{
	static char room[4 * MAX_INPUT_BYTES];
	struct http_scratch scratch = {room + sizeof(room) - body.length, 0, body.length};
	struct http_request request = {.content_type = type, .head.framing = HTTP_LENGTH};
	struct http_lookup_input input = {&request, body, POLICY_MAX_JSON_DEPTH};
	struct answer answer = {.value = SPAN("")};

	answer.result = http_lookup(&input, kind, span_of(name), &scratch, &answer.value);
	return answer;
}

static const char *differs_from_jansson(struct span body, const char *name, const json_t *theirs)
{
	struct answer ours = ask(JSON, body, SOURCE_JSON, name);

	if (!theirs || ours.result == HTTP_AMBIGUOUS)
		return NULL;
	REQUIRE(!json_is_object(theirs) && !json_is_array(theirs));
	REQUIRE((ours.result == HTTP_ABSENT) == json_is_null(theirs));
	if (json_is_string(theirs))
		REQUIRE(span_equal(ours.value, (struct span){json_string_value(theirs),
							     json_string_length(theirs)}));
	if (json_is_number(theirs)) {
		json_auto_t *number =
			json_loadb(ours.value.data, ours.value.length, JSON_DECODE_ANY, NULL);
		REQUIRE(json_equal(number, theirs));
	}
	return NULL;
}

static size_t count_openings(struct span body)
{
	size_t count = 0;

	for (size_t i = 0; i < body.length; i++)
		count += body.data[i] == '[' || body.data[i] == '{';
	return count;
}

/* jansson also checks encodings and the range of numbers, and we skip a byte order mark. */
static bool is_plainly_not_json(struct span body, const json_error_t *error)
{
	enum json_error_code code = json_error_code(error);

	return (code == json_error_invalid_syntax || code == json_error_end_of_input_expected) &&
	       !strstr(error->text, "Unicode") && body.data[0] != '\xef';
}

static const char *json_breaks(struct span body)
{
	json_error_t error;
	json_auto_t *root =
		json_loadb(body.data, body.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
	/* No key can be spelled so, which leaves only the verdict on the syntax. */
	bool is_readable = ask(JSON, body, SOURCE_JSON, "\xff").result != HTTP_AMBIGUOUS;

	if (!root) {
		REQUIRE(!is_readable || !is_plainly_not_json(body, &error));
		return NULL;
	}
	/* jansson passes over a NUL after a number or a word. */
	REQUIRE(is_readable || count_openings(body) > POLICY_MAX_JSON_DEPTH ||
		http_has(body, '\0'));
	REQUIRE_UNBROKEN(differs_from_jansson(body, "sku", json_object_get(root, "sku")));
	return differs_from_jansson(
		body, "a.b.sku",
		json_object_get(json_object_get(json_object_get(root, "a"), "b"), "sku"));
}

static const char *hides_planted_key(struct span type, struct span before, struct span input,
				     struct span after)
{
	size_t length;
	FREED_ON_RETURN char *body = join(before, input, after, &length);
	struct answer answer = ask(type, (struct span){body, length}, SOURCE_FORM, "sku");

	REQUIRE(answer.result == HTTP_AMBIGUOUS || span_equal(answer.value, SPAN("planted")));
	return NULL;
}

static const char *is_lost_in_encoding(struct span input)
{
	FREED_ON_RETURN char *body = malloc(strlen("sku=") + 3 * input.length);
	char *end = span_put(body, SPAN("sku="));

	for (size_t i = 0; i < input.length; i++) {
		*end++ = '%';
		*end++ = "0123456789ABCDEF"[(uint8_t)input.data[i] >> 4];
		*end++ = "0123456789abcdef"[input.data[i] & 15];
	}

	struct answer answer = ask(FORM, (struct span){body, end - body}, SOURCE_FORM, "sku");
	REQUIRE(answer.result == HTTP_FOUND && span_equal(answer.value, input));
	return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct span input = {(const char *)data, size};

	if (size == 0 || size > MAX_INPUT_BYTES)
		return 0;
	abort_if(json_breaks(input));
	abort_if(is_lost_in_encoding(input));
	abort_if(hides_planted_key(FORM, SPAN(""), input, SPAN("&sku=planted")));
	abort_if(hides_planted_key(FORM, SPAN("sku=planted&"), input, SPAN("")));
	abort_if(hides_planted_key(MULTIPART, SPAN(PLANTED_PART "--b"), input, SPAN("")));
	abort_if(hides_planted_key(MULTIPART, SPAN(""), input, SPAN(PLANTED_PART "--b--")));

	/* As a Content-Type, the input may make a body unreadable but never change its value. */
	struct answer answer = ask(input, SPAN(PLANTED_PART "--b--"), SOURCE_FORM, "sku");
	if (answer.result == HTTP_FOUND && !span_equal(answer.value, SPAN("planted")))
		abort_if("a Content-Type changed the value");
	return 0;
}
