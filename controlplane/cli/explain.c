/* `rushgate explain`: writes the request as curl would, and prints what the judge says of it. */
#include <ctype.h>
#include <time.h>

#include "controlplane/cli/observing.h"
#include "controlplane/config/calendar.h"
#include "controlplane/config/syntax.h"
#include "controlplane/system.h"

#define URL_FORM "write it like http://shop.example/buy/42 or /buy/42"

#define RECENT_S 60 /* such a time counts as now */

struct url {
	struct span authority; /* empty for a bare path */
	struct span host;      /* without brackets */
	struct span target;    /* may lack its first slash */
	uint16_t port;
	bool states_port;
	bool is_secure;
};

static void read_authority(struct url *url, const char *text)
{
	const char *start = url->authority.data, *end = start + url->authority.length;
	bool is_bracketed = *start == '[';
	const char *host_end = memchr(start, is_bracketed ? ']' : ':', url->authority.length);
	uint64_t port;

	if (is_bracketed && !host_end)
		MISUSE("\"%s\" lacks a closing bracket; write IPv6 like http://[2001:db8::1]/",
		       text);
	host_end = host_end ? host_end : end;
	url->host = (struct span){start + is_bracketed, host_end - start - is_bracketed};
	if (url->host.length == 0 || url->host.length > UINT8_MAX ||
	    memchr(start, '@', url->authority.length))
		MISUSE("\"%s\" has no usable host; " URL_FORM, text);

	const char *colon = host_end + is_bracketed;
	if (colon == end)
		return;
	if (*colon != ':' || !number_parse((struct span){colon + 1, end - colon - 1}, &port) ||
	    port == 0 || port > UINT16_MAX)
		MISUSE("\"%s\" has no usable port; give one from 1 to 65535", text);
	url->port = (uint16_t)port;
	url->states_port = true;
}

static struct url parse_url(const char *text)
{
	struct url url = {.authority = SPAN(""), .host = SPAN("")};
	const char *rest = text;

	for (const char *c = text; *c; c++)
		if (*c == ' ' || iscntrl((unsigned char)*c))
			MISUSE("a URL holds no space or control character; write a space as %%20");
	if (*rest != '/') {
		bool is_secure = strncasecmp(rest, "https://", 8) == 0;

		if (is_secure || strncasecmp(rest, "http://", 7) == 0)
			rest = strstr(rest, "://") + 3;
		else if (strncmp(rest + strcspn(rest, ":/?#"), "://", 3) == 0)
			MISUSE("\"%s\" is not an HTTP URL; " URL_FORM, text);
		url.is_secure = is_secure;
		url.port = is_secure ? 443 : 80;
		url.authority = (struct span){rest, strcspn(rest, "/?#")};
		read_authority(&url, text);
		/* "buy/42" is a path that lacks its slash far more often than a host. */
		if (rest == text && strcspn(rest, ".:") >= url.authority.length &&
		    !span_equal(url.host, SPAN("localhost")))
			MISUSE("\"%s\" starts with neither a host nor a slash; " URL_FORM, text);
		rest += url.authority.length;
	}
	url.target = (struct span){rest, strcspn(rest, "#")};
	return url;
}

void check_url(const char *text)
{
	parse_url(text);
}

static int64_t parse_moment(const char *text)
{
	struct written_moment moment;

	if (!moment_parse(text, &moment) || !moment.has_offset)
		MISUSE("\"%s\" is not a time with an offset; write it like 2027-01-01T10:00+08:00",
		       text);
	if (moment.local_s - moment.offset_s < time(NULL) - RECENT_S)
		MISUSE("%s has passed, and the judge keeps no history; give a time to come", text);
	return moment.local_s - moment.offset_s;
}

void check_moment(const char *text)
{
	parse_moment(text);
}

void check_client(const char *text)
{
	if (!address_parse(span_of(text), &(struct address){0}))
		MISUSE("\"%s\" is not an address; write it like 198.18.0.7", text);
}

void check_method(const char *text)
{
	if (!*text || strpbrk(text, " \t\r\n"))
		MISUSE("a method is one word, like POST");
}

void check_header(const char *text)
{
	if (!strchr(text, ':') || strpbrk(text, "\r\n"))
		MISUSE("a header is one line, like 'Cookie: uid=7'");
}

void check_cookies(const char *text)
{
	if (!strchr(text, '=') || strpbrk(text, "\r\n"))
		MISUSE("cookies are one line, like 'uid=7; lang=en'");
}

void check_body(const char *text)
{
	if (*text == '@')
		MISUSE("-d reads no file; write -d \"$(cat FILE)\"");
}

void check_service(const char *text)
{
	if (!*text || strlen(text) > OBSERVED_NAME_BYTES)
		MISUSE("a service's name has 1 to %d bytes", OBSERVED_NAME_BYTES);
}

static bool has_header(const struct invocation *invocation, const char *name_and_colon)
{
	const char *header;
	unsigned position = 0;

	while ((header = invocation_next_option(invocation, "header", &position)))
		if (strncasecmp(header, name_and_colon, strlen(name_and_colon)) == 0)
			return true;
	return false;
}

static void write_body(FILE *out, const struct invocation *invocation)
{
	const char *part;
	size_t length = 0;

	for (unsigned at = 0; (part = invocation_next_option(invocation, "data", &at));)
		length += strlen(part) + 1;
	if (length > 0 && !has_header(invocation, "Content-Type:"))
		fputs("Content-Type: application/x-www-form-urlencoded\r\n", out);
	if (length > 0 && !has_header(invocation, "Content-Length:") &&
	    !has_header(invocation, "Transfer-Encoding:"))
		fprintf(out, "Content-Length: %zu\r\n", length - 1);
	fputs("\r\n", out);
	for (unsigned at = 0, n = 0; (part = invocation_next_option(invocation, "data", &at)); n++)
		fprintf(out, "%s%s", n ? "&" : "", part);
}

/* As in curl, one without a value is left out, and only keeps its default away. */
static void write_headers(FILE *out, const struct invocation *invocation)
{
	const char *text;
	unsigned cookies = 0;

	for (unsigned at = 0; (text = invocation_next_option(invocation, "header", &at));) {
		const char *value = strchr(text, ':') + 1;

		if (value[strspn(value, " \t")])
			fprintf(out, "%s\r\n", text);
	}
	for (unsigned at = 0; (text = invocation_next_option(invocation, "cookie", &at));)
		fprintf(out, "%s%s", cookies++ ? "; " : "Cookie: ", text);
	if (cookies > 0)
		fputs("\r\n", out);
}

static void write_request(FILE *out, const struct invocation *invocation, const struct url *url)
{
	const char *method = invocation_option(invocation, "request");
	struct span host = url->authority.length ? url->authority : SPAN("localhost");

	if (!method)
		method = invocation_option(invocation, "data") ? "POST" : "GET";
	fprintf(out, "%s %s%.*s HTTP/1.1\r\n", method, *url->target.data == '/' ? "" : "/",
		(int)url->target.length, url->target.data);
	if (!has_header(invocation, "Host:"))
		fprintf(out, "Host: %.*s\r\n", (int)host.length, host.data);
	write_headers(out, invocation);
	write_body(out, invocation);
}

static void print_field(const char *label, const json_t *report, const char *key)
{
	if (json_is_string(json_object_get(report, key)))
		printf("%-9s %s\n", label, PRINTABLE(json_object_get(report, key)));
}

static void print_explanation(json_t *report)
{
	const json_t *checks = json_object_get(report, "checks");

	printf("%-9s %s", "verdict", PRINTABLE(json_object_get(report, "verdict")));
	if (flag_at(report, "dropped"))
		printf(" (its packets are dropped)");
	else if (number_at(report, "retry_after_s"))
		printf(" (%lld, Retry-After: %lld)", number_at(report, "status"),
		       number_at(report, "retry_after_s"));
	else if (number_at(report, "status"))
		printf(" (%lld)", number_at(report, "status"));
	else
		printf(" (to pool %s)", PRINTABLE(json_object_get(report, "pool")));
	putchar('\n');
	if (json_is_string(json_object_get(report, "dry_run")))
		printf("%-9s would be %s\n", "dry run",
		       PRINTABLE(json_object_get(report, "dry_run")));
	print_field("because", report, "reason");
	print_field("service", report, "service");
	print_field("route", report, "route");
	print_field("item", report, "item");
	print_field("client", report, "client");
	putchar('\n');
	for (size_t i = 0; i < json_array_size(checks); i++) {
		const json_t *check = json_array_get(checks, i);

		printf("%-12s  %-9s  %s\n", PRINTABLE(json_object_get(check, "outcome")),
		       PRINTABLE(json_object_get(check, "rule")),
		       PRINTABLE(json_object_get(check, "reason")));
	}
}

int explain_request(const struct invocation *invocation)
{
	const char *client = invocation_option(invocation, "from");
	const char *service = invocation_option(invocation, "service");
	const char *moment = invocation_option(invocation, "at");
	struct url url = parse_url(invocation->operand);
	struct explain_request request;
	char *body;
	size_t length;
	FILE *out = must_have(open_memstream(&body, &length));

	memset(&request, 0, sizeof(request));
	request.port = url.port;
	request.states_port = url.states_port;
	request.question.is_secure = url.is_secure;
	request.question.at_s = moment ? parse_moment(moment) : 0;
	request.question.has_client =
		client && address_parse(span_of(client), &request.question.client);
	SHORT_TEXT_SET(request.host, url.host);
	SHORT_TEXT_SET(request.question.service, span_of(service ? service : ""));
	fwrite(&request, sizeof(request), 1, out);
	write_request(out, invocation, &url);
	fclose(out);
	if (length > REQUEST_MAX_BODY_BYTES)
		MISUSE("a request to explain has at most 1 MB; shorten its body");

	json_t *error, *report = gateway_result(invocation, REQUEST_EXPLAIN,
						(struct span){body, length}, &error);
	free(body);
	if (!report)
		return print_failure(invocation, error);
	if (invocation->json)
		print_json(report);
	else
		print_explanation(report);
	json_decref(report);
	return EXIT_SUCCESS;
}
