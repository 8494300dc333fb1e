/*
 * What the control plane and the dataplane say to each other, over a Unix stream socket.
 *
 * `rushgate run` makes the listening socket and starts `rushgate-dataplane FD` with it, so either
 * process can be replaced while the other runs. The control plane connects and sends CONFIGURE,
 * a snapshot of each list, and SERVE. The dataplane handles messages in order and speaks only
 * to answer. Both come from one build, so structures travel as they lie in memory; the receiver
 * checks every length and index, and hangs up on a bad one.
 */
#pragma once

#include "common/counters.h"
#include "common/settings.h"
#include "common/span.h"
#include "common/stock.h"
#include "common/warnings.h"

#define MESSAGE_VERSION 1
#define MESSAGE_MAX_BYTES (80u << 20)
#define MESSAGE_PROBLEM_BYTES 512
#define MESSAGE_MAX_TEXT_BYTES UINT8_MAX /* of an item or a user */
#define MESSAGE_MAX_BANS 1024

/* With the form of an entry. A text is a length byte and that many bytes. */
enum list_id {
	LIST_BLACKLIST,     /* `struct prefix` without host bits */
	LIST_ALLOWLIST,     /* the same */
	LIST_SOLD_OUT,      /* a text: the item */
	LIST_BLOCKED_USERS, /* a text: the user */
	LIST_RESERVED,      /* two texts: the item and the user */
	LIST_BOUGHT,        /* the same */
	LIST_STOCK,         /* two texts: the item and a big-endian slot; then uint32_t units */
	LIST_COUNT
};

static inline bool list_holds_prefixes(enum list_id list)
{
	return list == LIST_BLACKLIST || list == LIST_ALLOWLIST;
}

/* Those that have two texts for a key. They come from the shop alone, a Redis key for each item. */
static inline bool list_is_per_item(enum list_id list)
{
	return list >= LIST_RESERVED;
}

/* Takes a text from the front of `rest`. False if it is cut short. */
static inline bool message_take_text(struct span *rest, struct span *text)
{
	if (rest->length == 0 || rest->length <= (uint8_t)rest->data[0])
		return false;
	*text = (struct span){rest->data + 1, (uint8_t)rest->data[0]};
	*rest = span_after(*rest, 1 + text->length);
	return true;
}

enum message_type {
	/* `struct settings`, then `struct policy`. A running dataplane keeps its own settings. */
	MESSAGE_CONFIGURE = 1,
	/* Entries for the live list. Adding one twice, or removing an absent one, does nothing. */
	MESSAGE_ADD,
	MESSAGE_REMOVE,
	/*
	 * BEGIN empties the list's spare, ENTRIES fill it, and COMMIT makes it the live one. In
	 * between, ADD and REMOVE apply to both.
	 */
	MESSAGE_SNAPSHOT_BEGIN,
	MESSAGE_SNAPSHOT_ENTRIES,
	MESSAGE_SNAPSHOT_COMMIT,
	/* Start reading the ports, if not yet. */
	MESSAGE_SERVE,
	/* Answered by STATE once all earlier messages have taken effect on every lcore. */
	MESSAGE_GET_STATE,
	MESSAGE_STATE, /* `struct dataplane_state` */
	MESSAGE_GET_COUNTERS,
	MESSAGE_COUNTERS, /* `struct counters`, summed over lcores */
	/* `struct policy`. Answered once it is in force on every lcore, or has been refused. */
	MESSAGE_RELOAD,
	MESSAGE_RELOADED, /* `struct reload_outcome` */
	/* Three questions, each followed by its answer. See observing.h. */
	MESSAGE_EXPLAIN,
	MESSAGE_EXPLANATION,
	MESSAGE_GET_SAMPLES,
	MESSAGE_SAMPLES,
	MESSAGE_CAPTURE,
	MESSAGE_FRAMES,
	MESSAGE_ORDERS, /* `struct pool_orders`, in place of all earlier ones */
	MESSAGE_ORDERS_TAKEN,
	MESSAGE_LEASE, /* `struct lease_order`: see leasing.h */
	MESSAGE_PURSES,
	MESSAGE_STOCK_RULES, /* `struct stock_rules` */
	MESSAGE_GET_BANS,
	MESSAGE_BANS, /* each `struct ban` that the judge has decided since the last answer */
};

struct ban {
	uint64_t duration_ms;
	struct prefix prefix; /* unless there is a user */
	uint8_t user_length;
	char user[MESSAGE_MAX_TEXT_BYTES];
};

struct reload_outcome {
	char problem[MESSAGE_PROBLEM_BYTES]; /* empty, or why nothing has changed */
};

struct message_header {
	uint8_t version;
	uint8_t type;
	uint16_t list;   /* for the messages about one */
	uint32_t length; /* of what follows */
};

struct list_state {
	uint64_t entries;
	uint64_t cidrs;    /* of those, the ones wider than an address */
	uint64_t rejected; /* additions that found the list full, since start */
};

struct port_state {
	char driver[32];
	uint8_t mac[6];
	uint16_t queues;
	bool link_up;
	bool rss;
	bool checksum_offload;
	enum xdp_mode xdp_mode;
	bool zero_copy;
	bool kernel_answers_syns;
};

struct dataplane_state {
	int32_t pid;
	bool serving;
	bool hugepages;
	struct port_state ports[SETTINGS_MAX_PORTS];
	struct list_state lists[LIST_COUNT];
	uint64_t dropped_bans; /* that found their queue full */
	uint64_t live_buckets; /* an estimate */
	struct pool_report pools;
	struct warnings warnings;
};
