#include "proxy/roster.h"

#include "common/memory.h"

#define LEAST_ADDRESS_SLOTS 65536

bool roster_init(struct roster *roster, const struct tcp_stack *tcp,
		 const struct table_sizes *tables, const struct hash_key *secret)
{
	*roster = (struct roster){
		.all = table_allocate(tables->connections, sizeof(struct session)),
		.capacity = tables->connections,
		.most_unfinished = {tables->unfinished_connections, tcp->buffers.capacity / 4},
		.address_slots = MAX(tables->connections, LEAST_ADDRESS_SLOTS),
		.most_per_address = tables->connections_per_address,
		.network = tcp->network,
	};
	roster->addresses = table_allocate(roster->address_slots, sizeof(struct address_record));
	if (!roster->all || !roster->addresses)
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
	table_free(roster->addresses);
}

uint32_t roster_address_slot(const struct roster *roster, const struct address *address)
{
	struct address customer = address_customer(address);

	return hash_reduce(hash_pair(&roster->address_key, customer.halves[0], customer.halves[1]),
			   roster->address_slots);
}

static void count_sessions(struct roster *roster, int change)
{
	roster->count += change;
	COUNTER_SET(roster->network->counters->gauges[GAUGE_CONNECTIONS], roster->count);
}

struct session *roster_take(struct roster *roster, uint32_t address_slot)
{
	struct session *session = TAILQ_FIRST(&roster->free);

	if (!session)
		return NULL;
	TAILQ_REMOVE(&roster->free, session, link);
	*session = (struct session){.standing = STANDING_UNPLACED, .address_slot = address_slot};
	count_sessions(roster, 1);
	return session;
}

void roster_give_back(struct roster *roster, struct session *session)
{
	roster_place(roster, session, STANDING_UNPLACED);
	count_sessions(roster, -1);
	TAILQ_INSERT_HEAD(&roster->free, session, link);
}

static inline void add_to(struct holdings *holdings, enum session_standing standing, int sessions,
			  int buffers)
{
	struct tally *tally =
		standing == STANDING_IN_FLIGHT ? &holdings->in_flight : &holdings->unfinished;

	tally->sessions += sessions;
	tally->buffers += buffers;
}

static inline void charge(struct roster *roster, const struct session *session, int sessions,
			  int buffers)
{
	if (session->standing != STANDING_UNFINISHED && session->standing != STANDING_IN_FLIGHT)
		return;
	add_to(&roster->total, session->standing, sessions, buffers);
	add_to(&roster->addresses[session->address_slot].holdings, session->standing, sessions,
	       buffers);
}

void roster_place(struct roster *roster, struct session *session, enum session_standing standing)
{
	int charged = (int)session->buffers_charged;
	int held = (int)session_buffers_held(session);

	session->buffers_charged = held;
	if (standing == session->standing) {
		charge(roster, session, 0, held - charged);
		return;
	}

	charge(roster, session, -1, -charged);
	if (session->standing < STANDING_IN_FLIGHT)
		TAILQ_REMOVE(&roster->evictable[session->standing], session, link);
	if (standing < STANDING_IN_FLIGHT)
		TAILQ_INSERT_TAIL(&roster->evictable[standing], session, link);
	session->standing = standing;
	session->listed_at_ns = roster->network->now_ns;
	charge(roster, session, 1, held);
	COUNTER_SET(roster->network->counters->gauges[GAUGE_UNFINISHED_CONNECTIONS],
		    roster->total.unfinished.sessions);
}

void roster_charge_to(struct roster *roster, struct session *session, const struct address *client)
{
	charge(roster, session, -1, -(int)session->buffers_charged);
	session->address_slot = roster_address_slot(roster, client);
	charge(roster, session, 1, (int)session->buffers_charged);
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
	struct tally held = roster->total.unfinished, most = roster->most_unfinished;
	bool is_over =
		held.sessions > most.sessions || (held.buffers > most.buffers && held.sessions > 1);

	return is_over ? TAILQ_FIRST(&roster->evictable[STANDING_UNFINISHED]) : NULL;
}
