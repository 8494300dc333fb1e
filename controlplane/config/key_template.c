#include "controlplane/config/key_template.h"

#include <ctype.h>

#define DEFAULT_SLOT_FORMAT "%Y%m%d%H%M"

struct draft {
	struct key_template *template;
	unsigned item_count;
	const char *problem;
};

static void add(struct draft *draft, enum key_part_kind kind, uint8_t value)
{
	struct key_template *template = draft->template;

	if (template->count == KEY_TEMPLATE_MAX_PARTS)
		draft->problem = "it is longer than 255 bytes";
	else
		template->parts[template->count++] = (struct key_part){kind, value};
	draft->item_count += kind == KEY_PART_ITEM;
}

static void add_directive(struct draft *draft, char letter)
{
	static const char letters[] = {[SLOT_SECOND] = 'S', [SLOT_MINUTE] = 'M', [SLOT_HOUR] = 'H',
				       [SLOT_DAY] = 'd',    [SLOT_MONTH] = 'm',  [SLOT_YEAR] = 'y'};
	const char *found = memchr(letters, letter == 'Y' ? 'y' : letter, sizeof(letters));

	if (letter == 'Y')
		add(draft, KEY_PART_FIELD, SLOT_CENTURY);
	if (found)
		add(draft, KEY_PART_FIELD, (uint8_t)(found - letters));
	else
		draft->problem = "a slot's format takes only %Y, %y, %m, %d, %H, %M and %S";
}

/* Returns what follows the format's closing brace. */
static const char *add_slot(struct draft *draft, const char *format)
{
	const char *end = strchrnul(format, '}');

	if (!*end || !memchr(format, '%', (size_t)(end - format))) {
		draft->problem = "a slot needs a format, as in {slot:" DEFAULT_SLOT_FORMAT "}";
		return end;
	}
	for (; format < end; format++) {
		if (*format == '%')
			add_directive(draft, *++format);
		else
			add(draft, KEY_PART_BYTE, *format);
	}
	return end + 1;
}

static bool take(const char **text, const char *word)
{
	bool is_there = strncmp(*text, word, strlen(word)) == 0;

	*text += is_there ? strlen(word) : 0;
	return is_there;
}

const char *key_template_parse(struct key_template *template, const char *text)
{
	struct draft draft = {.template = template};

	*template = (struct key_template){0};
	while (*text && !draft.problem) {
		if (take(&text, "{item}"))
			add(&draft, KEY_PART_ITEM, 0);
		else if (take(&text, "{slot}"))
			add_slot(&draft, DEFAULT_SLOT_FORMAT "}");
		else if (take(&text, "{slot:"))
			text = add_slot(&draft, text);
		else if (*text == '%')
			draft.problem = "a % belongs inside {slot:FORMAT}";
		else
			add(&draft, KEY_PART_BYTE, *text++);
	}
	return draft.problem ?: draft.item_count != 1 ? "it must hold {item} once" : NULL;
}

void key_template_compose(struct key_template *template, const char *prefix, const char *stem)
{
	struct draft draft = {.template = template};

	*template = (struct key_template){0};
	while (*prefix)
		add(&draft, KEY_PART_BYTE, *prefix++);
	while (*stem)
		add(&draft, KEY_PART_BYTE, *stem++);
	add(&draft, KEY_PART_ITEM, 0);
}

#define FOR_EACH_PART(part, template)                           \
	for (const struct key_part *(part) = (template)->parts; \
	     (part) < (template)->parts + (template)->count; (part)++)

uint64_t key_template_slot_mask(const struct key_template *template)
{
	uint64_t mask = 0;

	FOR_EACH_PART (part, template)
		if (part->kind == KEY_PART_FIELD)
			mask |= SLOT_FIELD(part->value, UINT8_MAX);
	return mask;
}

static size_t bytes_beside_item(const struct key_template *template)
{
	size_t bytes = 0;

	FOR_EACH_PART (part, template)
		bytes += (part->kind != KEY_PART_ITEM) + (part->kind == KEY_PART_FIELD);
	return bytes;
}

bool key_template_match(const struct key_template *template, struct span name, struct span *item,
			uint64_t *slot)
{
	size_t fixed = bytes_beside_item(template);
	const char *at = name.data;
	char expected[KEY_NAME_BYTES];

	if (!template->count || name.length <= fixed ||
	    name.length - fixed > MESSAGE_MAX_TEXT_BYTES)
		return false;
	*item = SPAN("");
	*slot = 0;
	FOR_EACH_PART (part, template) {
		if (part->kind == KEY_PART_ITEM) {
			*item = (struct span){at, name.length - fixed};
			at += item->length;
		} else if (part->kind == KEY_PART_BYTE) {
			if ((uint8_t)*at++ != part->value)
				return false;
		} else if (isdigit((unsigned char)at[0]) && isdigit((unsigned char)at[1])) {
			*slot |= SLOT_FIELD(part->value, (at[0] - '0') * 10 + at[1] - '0');
			at += 2;
		} else {
			return false;
		}
	}
	/* A field that is spelled twice must agree with itself. */
	return span_equal(name, key_template_name(template, *item, *slot, expected));
}

struct span key_template_name(const struct key_template *template, struct span item, uint64_t slot,
			      char out[KEY_NAME_BYTES])
{
	char *end = out;

	FOR_EACH_PART (part, template) {
		if (part->kind == KEY_PART_ITEM) {
			end = span_put(end, item);
		} else if (part->kind == KEY_PART_BYTE) {
			*end++ = (char)part->value;
		} else {
			uint8_t number = (uint8_t)(slot >> 8 * part->value);

			*end++ = (char)('0' + number / 10);
			*end++ = (char)('0' + number % 10);
		}
	}
	*end = '\0';
	return (struct span){out, (size_t)(end - out)};
}

char *key_template_prefix(const struct key_template *template, char out[KEY_NAME_BYTES])
{
	unsigned i = 0;

	for (; i < template->count && template->parts[i].kind == KEY_PART_BYTE; i++)
		out[i] = (char)template->parts[i].value;
	out[i] = '\0';
	return out;
}

char *key_template_pattern(const struct key_template *template, char out[KEY_NAME_BYTES])
{
	char *end = out;

	FOR_EACH_PART (part, template) {
		if (part->kind != KEY_PART_BYTE) {
			end = stpcpy(end, part->kind == KEY_PART_ITEM ? "*" : "??");
			continue;
		}
		if (strchr("*?[]\\", part->value))
			*end++ = '\\';
		*end++ = (char)part->value;
	}
	*end = '\0';
	return out;
}
