/*
 * The URL of Redis, and its passwords. Each form may have [USER]:PASSWORD@ after the slashes:
 *
 *   redis://HOST[:PORT][/DATABASE]     redis+sentinel://HOST[:PORT],.../MASTER[/DATABASE]
 *   unix:///PATH[?db=N]                redis+cluster://HOST[:PORT],...
 */
#include <ctype.h>
#include <stdlib.h>
#include <sys/un.h>

#include "controlplane/config/sections.h"

#define DEFAULT_PORT 6379
#define DEFAULT_SENTINEL_PORT 26379
#define MAX_PASSWORD_FILE_BYTES ((size_t)1 << 20)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* It never quotes the URL, which may hold a password. */
static _Noreturn void fail_url(const struct value *value, const char *problem)
{
	value_fail(value,
		   "%s; write redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], unix:///PATH, "
		   "redis+sentinel://HOST:PORT,.../MASTER or redis+cluster://HOST:PORT,...",
		   problem);
}

static char *copy(const struct value *value, const char *start, const char *end)
{
	return value_allocated(value, strndup(start, (size_t)(end - start)));
}

static char *percent_decoded(char *text)
{
	char *out = text;

	for (const char *in = text; *in; in++) {
		if (*in == '%' && isxdigit((unsigned char)in[1]) &&
		    isxdigit((unsigned char)in[2])) {
			*out++ = (char)strtol((char[]){in[1], in[2], '\0'}, NULL, 16);
			in += 2;
		} else {
			*out++ = *in;
		}
	}
	*out = '\0';
	return text;
}

/* Returns what follows them. As in redis-cli, a lone word is the password. */
static const char *read_credentials(const struct value *value, const char *text,
				    struct redis_config *redis)
{
	const char *end = strrchr(text, '@');

	if (!end || *text == '/')
		return text;

	const char *colon = memchr(text, ':', (size_t)(end - text));
	redis->has_lone_credential = !colon && end > text;
	if (colon && colon > text)
		redis->user = percent_decoded(copy(value, text, colon));
	redis->password = percent_decoded(copy(value, colon ? colon + 1 : text, end));
	return end + 1;
}

static uint32_t parse_database(const struct value *value, const char *text)
{
	uint64_t database = 0;

	if (*text && (!number_parse(span_of(text), &database) || database > INT32_MAX))
		fail_url(value, "the database is not a number");
	return (uint32_t)database;
}

static void read_unix_address(const struct value *value, const char *text,
			      struct redis_config *redis)
{
	const char *query = strchrnul(text, '?');

	if (*text != '/' || (size_t)(query - text) >= sizeof((struct sockaddr_un){0}.sun_path))
		fail_url(value, "the socket's path must be absolute and under 108 bytes");
	if (*query && strncmp(query, "?db=", 4) != 0)
		fail_url(value, "only ?db=N may follow the path");
	span_put(redis->seeds[redis->seed_count++].host,
		 (struct span){text, (size_t)(query - text)});
	redis->database = parse_database(value, *query ? query + 4 : "");
}

/* Returns what follows it: the end, a slash or a comma. */
static const char *read_seed(const struct value *value, const char *text,
			     struct redis_config *redis)
{
	bool bracketed = *text == '[';
	const char *host = text + bracketed;
	const char *host_end = host + strcspn(host, bracketed ? "]" : ":/?, ");
	uint64_t port = redis->topology == REDIS_SENTINEL ? DEFAULT_SENTINEL_PORT : DEFAULT_PORT;

	if (host == host_end || (bracketed && !*host_end))
		fail_url(value, "the host is missing");
	if (host_end - host >= REDIS_HOST_BYTES)
		fail_url(value, "the host's name is over 255 bytes long");
	if (redis->seed_count == REDIS_MAX_SEEDS)
		value_fail(value, "too many hosts; name at most %d", REDIS_MAX_SEEDS);

	const char *rest = host_end + bracketed, *end = rest + strcspn(rest, "/,");
	if (rest < end &&
	    (*rest != ':' || !number_parse((struct span){rest + 1, end - rest - 1}, &port) ||
	     port == 0 || port > UINT16_MAX))
		fail_url(value, "the port is not a number from 1 to 65535");

	struct redis_address *seed = &redis->seeds[redis->seed_count++];
	span_put(seed->host, (struct span){host, (size_t)(host_end - host)});
	seed->port = (uint16_t)port;
	return end;
}

static void read_tcp_address(const struct value *value, enum redis_topology topology,
			     const char *text, struct redis_config *redis)
{
	redis->topology = topology;
	text = read_seed(value, read_credentials(value, text, redis), redis);
	if (*text == ',' && topology == REDIS_SINGLE)
		fail_url(value, "only Sentinel and Cluster take several hosts");
	while (*text == ',')
		text = read_seed(value, text + 1 + strspn(text + 1, " "), redis);
	text += *text == '/';
	if (topology == REDIS_SENTINEL) {
		const char *end = strchrnul(text, '/');

		if (end == text)
			fail_url(value, "the master's name is missing");
		redis->master_name = percent_decoded(copy(value, text, end));
		text = end + (*end == '/');
	}
	redis->database = parse_database(value, text);
	if (redis->database && topology == REDIS_CLUSTER)
		fail_url(value, "a cluster has only database 0");
}

void read_redis_url(const struct value *value, void *target)
{
	struct redis_config *redis = target;
	const char *url = value_text(value);

	redis->configured = true;
	if (strncasecmp(url, "redis://", 8) == 0)
		read_tcp_address(value, REDIS_SINGLE, url + 8, redis);
	else if (strncasecmp(url, "redis+sentinel://", 17) == 0)
		read_tcp_address(value, REDIS_SENTINEL, url + 17, redis);
	else if (strncasecmp(url, "redis+cluster://", 16) == 0)
		read_tcp_address(value, REDIS_CLUSTER, url + 16, redis);
	else if (strncasecmp(url, "unix://", 7) == 0)
		read_unix_address(value, read_credentials(value, url + 7, redis), redis);
	else if (strncasecmp(url, "rediss://", 9) == 0)
		fail_url(value, "TLS to Redis is not supported, so it needs a local tunnel");
	else
		fail_url(value, "not a Redis URL");
}

static char *password_in_file(const struct value *value)
{
	if (value->reader->is_for_replay)
		return NULL;

	struct span text = value_file(value, MAX_PASSWORD_FILE_BYTES);

	if (text.length >= 3 && memcmp(text.data, BYTE_ORDER_MARK, 3) == 0)
		text = span_after(text, 3);
	text = span_trimmed(text);
	if (!text.length || memchr(text.data, '\0', text.length) ||
	    memchr(text.data, '\n', text.length))
		value_fail(value, "%s must hold the password alone, on one line of UTF-8",
			   value_path(value));
	return copy(value, text.data, text.data + text.length);
}

void read_redis_password_file(const struct value *value, void *target)
{
	struct redis_config *redis = target;

	/* Beside a password file, a lone word before the @ is the user. */
	if (redis->has_lone_credential)
		redis->user = redis->password;
	else if (redis->password && *redis->password)
		value_fail(value, "redis.url has a password too; write it as redis://USER@HOST");
	else
		free(redis->password);
	redis->password = NULL;
	redis->password = password_in_file(value);
}

void read_sentinel_password_file(const struct value *value, void *target)
{
	struct redis_config *redis = target;

	if (redis->topology != REDIS_SENTINEL)
		value_fail(value, "redis.url names no sentinels; remove this, or write the URL as "
				  "redis+sentinel://HOST:PORT,.../MASTER");
	redis->sentinel_password = password_in_file(value);
}
