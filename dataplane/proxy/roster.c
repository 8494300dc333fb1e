#include "proxy/roster.h"

#include "common/memory.h"

#define LEAST_ADDRESS_SLOTS 65536

bool roster_init(struct roster *roster, const struct tcp_stack *tcp,
		 const struct table_sizes *tables, const struct hash_key *secret)
{
	*roster = (struct roster){
		.all = table_allocate(tables->connections, sizeof(struct session)),
		.capacity = tables->connections,
		.most_unfinished = tables->unfinished_connections,
		.most_unfinished_buffers = tcp->buffers.capacity / 4,
		.address_slots = MAX(2 * tables->connections, LEAST_ADDRESS_SLOTS),
		.most_per_address = tables->connections_per_address,
		.network = tcp->network,
	};
	roster->address_counts = table_allocate(roster->address_slots, sizeof(uint32_t));
	if (!roster->all || !roster->address_counts)
		return false;

	hash_key_derive(&roster->address_key, secret, "connections per address");
	TAILQ_INIT(&roster->free);
	TAILQ_INIT(&roster->evictable[STANDING_IDLE]);
	TAILQ_INIT(&roster->evictable[STANDING_UNFINISHED]);
	for (uint32_t i = 0; i < roster->capacity; i++)
		TAILQ_INSERT_TAIL(&roster->free, &roster->all[i], link);
	return true;
}

void roster_free(struct roster *roster)
{
	table_free(roster->all);
	table_free(roster->address_counts);
}

uint32_t roster_address_slot(const struct roster *roster, const struct address *address)
{
	struct address customer = address_customer(address);

	return hash_reduce(hash_pair(&roster->address_key, customer.halves[0], customer.halves[1]),
			   roster->address_slots);
}

bool roster_is_under_pressure(const struct roster *roster)
{
	return roster->count > roster->capacity / 2 ||
	       roster->unfinished_count > roster->most_unfinished / 2 ||
	       roster->unfinished_buffers > roster->most_unfinished_buffers / 2;
}

static void count_session(struct roster *roster, const struct session *session, int change)
{
	roster->count += change;
	roster->address_counts[session->address_slot] += change;
	COUNTER_SET(roster->network->counters->gauges[GAUGE_CONNECTIONS], roster->count);
}

struct session *roster_take(struct roster *roster, uint32_t address_slot)
{
	struct session *session = TAILQ_FIRST(&roster->free);

	if (!session)
		return NULL;
	TAILQ_REMOVE(&roster->free, session, link);
	*session = (struct session){.standing = STANDING_IN_FLIGHT, .address_slot = address_slot};
	count_session(roster, session, 1);
	return session;
}

void roster_give_back(struct roster *roster, struct session *session)
{
	roster_place(roster, session, STANDING_IN_FLIGHT);
	count_session(roster, session, -1);
	TAILQ_INSERT_HEAD(&roster->free, session, link);
}

void roster_place(struct roster *roster, struct session *session, enum session_standing standing)
{
	uint32_t charge = standing == STANDING_UNFINISHED ? tcp_buffers_held(&session->tcp) : 0;

	roster->unfinished_buffers += charge - session->buffers_charged;
	session->buffers_charged = charge;
	if (standing == session->standing)
		return;

	if (session->standing != STANDING_IN_FLIGHT)
		TAILQ_REMOVE(&roster->evictable[session->standing], session, link);
	if (standing != STANDING_IN_FLIGHT)
		TAILQ_INSERT_TAIL(&roster->evictable[standing], session, link);
	roster->unfinished_count +=
		(standing == STANDING_UNFINISHED) - (session->standing == STANDING_UNFINISHED);
	COUNTER_SET(roster->network->counters->gauges[GAUGE_UNFINISHED_CONNECTIONS],
		    roster->unfinished_count);
	session->standing = standing;
	session->listed_at_ns = roster->network->now_ns;
}

struct session *roster_oldest(const struct roster *roster)
{
	struct session *idle = TAILQ_FIRST(&roster->evictable[STANDING_IDLE]);
	struct session *unfinished = TAILQ_FIRST(&roster->evictable[STANDING_UNFINISHED]);

	if (!idle || !unfinished)
		return idle ? idle : unfinished;
	return idle->listed_at_ns <= unfinished->listed_at_ns ? idle : unfinished;
}

struct session *roster_surplus(const struct roster *roster)
{
	bool is_over = roster->unfinished_count > roster->most_unfinished ||
		       (roster->unfinished_buffers > roster->most_unfinished_buffers &&
			roster->unfinished_count > 1);

	return is_over ? TAILQ_FIRST(&roster->evictable[STANDING_UNFINISHED]) : NULL;
}
