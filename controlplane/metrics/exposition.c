#include "controlplane/metrics/exposition.h"

#include <ctype.h>
#include <inttypes.h>

#include "controlplane/text.h"

#define LABEL_BYTES 2048

static void begin_family(struct exposition *exposition, const char *name, const char *suffix,
			 const char *type, const char *help)
{
	snprintf(exposition->family, sizeof(exposition->family), "rushgate_%s%s", name, suffix);
	evbuffer_add_printf(exposition->out, "# HELP %s %c%s.\n# TYPE %s %s\n", exposition->family,
			    toupper((unsigned char)help[0]), help + 1, exposition->family, type);
}

void expose_counter(struct exposition *exposition, const char *name, const char *help)
{
	begin_family(exposition, name, "_total", "counter", help);
}

void expose_gauge(struct exposition *exposition, const char *name, const char *help)
{
	begin_family(exposition, name, "", "gauge", help);
}

void expose_histogram(struct exposition *exposition, const char *name, const char *help)
{
	begin_family(exposition, name, "", "histogram", help);
}

/* Printable text is UTF-8 on one line, which leaves only quotes and backslashes to escape. */
static void write_label(struct evbuffer *out, char separator, const struct label *label)
{
	char text[LABEL_BYTES], escaped[2 * LABEL_BYTES], *end = escaped;

	for (const char *next = text_printable(label->value, text, sizeof(text)); *next; next++) {
		if (*next == '"' || *next == '\\')
			*end++ = '\\';
		*end++ = *next;
	}
	*end = '\0';
	evbuffer_add_printf(out, "%c%s=\"%s\"", separator, label->name, escaped);
}

/* All of a sample's line before its value. `bound` is a bucket's, or NULL. */
static void write_series(struct exposition *exposition, const char *suffix,
			 const struct label *labels, const char *bound)
{
	char separator = '{';

	evbuffer_add_printf(exposition->out, "%s%s", exposition->family, suffix);
	for (; labels && labels->name; labels++, separator = ',')
		write_label(exposition->out, separator, labels);
	if (bound)
		write_label(exposition->out, separator, &(struct label){"le", span_of(bound)});
	evbuffer_add_printf(exposition->out, bound || separator == ',' ? "} " : " ");
}

void expose_count(struct exposition *exposition, const struct label *labels, uint64_t count)
{
	write_series(exposition, "", labels, NULL);
	evbuffer_add_printf(exposition->out, "%" PRIu64 "\n", count);
}

void expose_real(struct exposition *exposition, const struct label *labels, double value)
{
	write_series(exposition, "", labels, NULL);
	evbuffer_add_printf(exposition->out, "%.15g\n", value);
}

void expose_durations(struct exposition *exposition, const struct label *labels,
		      const uint64_t *bounds_ns, const uint64_t *buckets, unsigned bucket_count,
		      uint64_t sum_ns)
{
	uint64_t count = 0;

	for (unsigned i = 0; i < bucket_count; i++) {
		char bound[32] = "+Inf";

		if (i + 1 < bucket_count)
			snprintf(bound, sizeof(bound), "%g", seconds_of(bounds_ns[i]));
		count += buckets[i];
		write_series(exposition, "_bucket", labels, bound);
		evbuffer_add_printf(exposition->out, "%" PRIu64 "\n", count);
	}
	write_series(exposition, "_sum", labels, NULL);
	evbuffer_add_printf(exposition->out, "%.15g\n", seconds_of(sum_ns));
	write_series(exposition, "_count", labels, NULL);
	evbuffer_add_printf(exposition->out, "%" PRIu64 "\n", count);
}
