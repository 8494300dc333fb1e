#include "controlplane/redis/slots.h"

#include <stdlib.h>

#define CRC16_XMODEM_POLYNOMIAL 0x1021

struct span slot_tag_of(struct span key)
{
	const char *open = memchr(key.data, '{', key.length);
	const char *close = open ? memchr(open, '}', key.length - (size_t)(open - key.data)) : NULL;

	return close && close > open + 1 ? (struct span){open + 1, (size_t)(close - open - 1)}
					 : key;
}

uint16_t slot_of_key(struct span key)
{
	struct span tag = slot_tag_of(key);
	uint16_t crc = 0;

	for (size_t i = 0; i < tag.length; i++) {
		crc ^= (uint16_t)((uint8_t)tag.data[i] << 8);
		for (unsigned bit = 0; bit < 8; bit++)
			crc = (uint16_t)(crc << 1 ^ (crc & 0x8000 ? CRC16_XMODEM_POLYNOMIAL : 0));
	}
	return crc % CLUSTER_SLOTS;
}

bool node_address_make(struct span host, long long port, const struct redis_address *asked,
		       struct redis_address *node)
{
	if (host.length == 0)
		host = span_of(asked->port ? asked->host : "localhost");
	if (host.length >= sizeof(node->host) || port <= 0 || port > UINT16_MAX)
		return false;
	*node = (struct redis_address){.port = (uint16_t)port};
	span_put(node->host, host);
	return true;
}

/* "MOVED 3999 198.18.0.7:6379". An IPv6 address comes without brackets. */
bool redirection_read(const redisReply *reply, const struct redis_address *asked,
		      struct redirection *redirection)
{
	redirection->is_lasting = reply_is_error(reply, "MOVED ");
	if (!redirection->is_lasting && !reply_is_error(reply, "ASK "))
		return false;

	char *gap;
	unsigned long slot = strtoul(strchrnul(reply->str, ' '), &gap, 10);
	const char *colon = strrchr(gap, ':');

	redirection->slot = (uint16_t)slot;
	return slot < CLUSTER_SLOTS && *gap == ' ' && colon &&
	       node_address_make((struct span){gap + 1, (size_t)(colon - gap - 1)},
				 strtoll(colon + 1, NULL, 10), asked, &redirection->node);
}
