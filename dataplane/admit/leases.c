#include "admit/leases.h"

#include "admit/purse_table.h"

#define LONGEST_NS (UINT64_C(1) << 62)

static unsigned tally_count(const struct purses *purses)
{
	uint32_t issued = purses->tallies_issued;

	return MIN(issued, ARRAY_LENGTH(purses->tallies));
}

static uint32_t refused_ever(const struct purses *purses, unsigned seat)
{
	uint32_t refused = 0;

	for (unsigned i = 0; i < tally_count(purses); i++)
		refused += purses->tallies[i].refused[seat];
	return refused;
}

/* Under the purse's lock. It gets none if all are taken. */
static void offer_seat(struct purses *purses, struct purse *purse, uint64_t key, bool has_pleaded)
{
	for (uint8_t i = 0; i < FLEET_SEATS && purse->seat == NO_SEAT; i++) {
		if (purses->seats[i].key != 0)
			continue;
		purses->seats[i] =
			(struct seat){key, refused_ever(purses, i), .is_new = has_pleaded};
		purse->seat = i;
	}
}

static void hear_plea(struct purses *purses, uint64_t key)
{
	struct purse_group *group = purse_group(purses, key);

	spin_lock(&group->locked);

	struct purse *purse = purse_find(group, key);
	if (purse)
		offer_seat(purses, purse, key, true);
	spin_unlock(&group->locked);
}

static void hear_pleas(struct purses *purses)
{
	for (unsigned i = 0; i < tally_count(purses); i++) {
		_Atomic uint64_t *pleas = purses->tallies[i].pleas;

		for (unsigned p = 0; p < TALLY_PLEAS; p++)
			if (pleas[p] != 0)
				hear_plea(purses, atomic_exchange(&pleas[p], 0));
	}
}

static struct purse_report describe(struct purse *purse, uint32_t boxes, uint64_t now_ns)
{
	purse_settle(purse, boxes, now_ns);

	struct purse_report report = {.name = purse->name,
				      .held = purse->tokens,
				      .spent = (uint32_t)MIN(MAX(purse->spent, 0), UINT32_MAX),
				      .is_leased = purse->is_leased};
	if (purse->terms.is_window && purse->until_ns != 0) {
		report.window_left_ns = purse->until_ns - now_ns;
		report.window_size = purse->terms.size;
	} else if (!purse->terms.is_window && !purse->is_leased) {
		uint64_t from_ns = purse->refill_from_ns;

		report.held += (double)(now_ns - MIN(from_ns, now_ns)) /
			       (double)share_interval_ns(&purse->terms, boxes);
	}
	return report;
}

static struct purse_report report_on(struct purses *purses, unsigned index, uint64_t now_ns)
{
	struct seat *seat = &purses->seats[index];
	struct purse_group *group = purse_group(purses, seat->key);
	uint32_t refused = refused_ever(purses, index);

	spin_lock(&group->locked);
	seat->report = describe(purse_find(group, seat->key), purses->boxes, now_ns);
	spin_unlock(&group->locked);
	seat->report.refused = refused - seat->refused;
	seat->report.wants_pot = seat->is_new || seat->report.refused > 0;
	seat->refused = refused;
	seat->is_new = false;
	seat->reported_ns = now_ns;
	return seat->report;
}

static int report_all(struct purses *purses, uint64_t now_ns, struct purse_report *reports)
{
	int count = 0;

	hear_pleas(purses);
	for (unsigned i = 0; i < FLEET_SEATS; i++)
		if (purses->seats[i].key != 0)
			reports[count++] = report_on(purses, i, now_ns);
	return count;
}

/* A lease answers one report, and is void if what that described has since come to its end. */
static bool comes_in_time(const struct seat *seat, const struct lease *lease, uint64_t now_ns)
{
	uint64_t life_ns = LEASE_MS * NS_PER_MS;

	if (lease->terms.is_window && seat->report.window_left_ns != 0)
		life_ns = MIN(life_ns, seat->report.window_left_ns);
	return seat->reported_ns != 0 && now_ns < seat->reported_ns + life_ns;
}

static void fill(struct purse *purse, struct seat *seat, const struct lease *lease, uint64_t now_ns)
{
	purse->spent -= seat->report.spent;
	purse->tokens = (uint32_t)MIN(MAX(lease->tokens - purse->spent, 0), lease->tokens);
	purse->is_leased = true;
	purse->refill_from_ns = seat->reported_ns;
	/* From now, so that the window ends in Redis before this box opens the next. */
	purse->until_ns = lease->terms.is_window ? now_ns + lease->window_left_ns
						 : seat->reported_ns + LEASE_MS * NS_PER_MS;
	seat->reported_ns = 0;
}

static void accept_lease(struct purses *purses, const struct lease *lease, uint64_t key,
			 uint64_t now_ns)
{
	struct purse_group *group = purse_group(purses, key);

	spin_lock(&group->locked);

	struct purse *purse =
		purse_open(purses, key, &(struct purse_claim){lease->name, lease->terms}, now_ns);
	if (purse && purse->seat == NO_SEAT)
		offer_seat(purses, purse, key, false);
	else if (purse && lease->is_granted &&
		 comes_in_time(&purses->seats[purse->seat], lease, now_ns))
		fill(purse, &purses->seats[purse->seat], lease, now_ns);
	spin_unlock(&group->locked);
}

static void vacate(struct purses *purses, struct seat *seat)
{
	struct purse_group *group = purse_group(purses, seat->key);

	spin_lock(&group->locked);
	purse_find(group, seat->key)->seat = NO_SEAT;
	spin_unlock(&group->locked);
	seat->key = 0;
}

static void apply(struct purses *purses, const struct lease_order *order, uint64_t now_ns)
{
	uint64_t keys[FLEET_MAX_POTS];

	for (unsigned i = 0; i < order->count; i++)
		keys[i] = purse_key(purses, order->leases[i].name);
	for (struct seat *seat = purses->seats; seat < purses->seats + FLEET_SEATS; seat++) {
		bool stays = seat->key == 0;

		for (unsigned i = 0; i < order->count && !stays; i++)
			stays = keys[i] == seat->key;
		if (!stays)
			vacate(purses, seat);
	}
	for (unsigned i = 0; i < order->count; i++)
		accept_lease(purses, &order->leases[i], keys[i], now_ns);
}

static bool is_valid(const struct lease_order *order)
{
	if (order->step > LEASE_APPLY || order->boxes == 0 || order->boxes > FLEET_MAX_BOXES ||
	    order->count > FLEET_MAX_POTS)
		return false;
	for (const struct lease *lease = order->leases; lease < order->leases + order->count;
	     lease++)
		if (lease->terms.period_ns == 0 || lease->terms.period_ns > LONGEST_NS ||
		    lease->window_left_ns > LONGEST_NS)
			return false;
	return true;
}

int leases_obey(struct purses *purses, struct span body, uint64_t now_ns,
		struct purse_report reports[FLEET_SEATS])
{
	struct lease_order order;

	if (body.length != sizeof(order) || !is_valid(memcpy(&order, body.data, sizeof(order))))
		return -1;
	if (!purses)
		return 0;
	purses->boxes = order.boxes;
	if (order.step == LEASE_REPORT)
		return report_all(purses, now_ns, reports);
	apply(purses, &order, now_ns);
	return 0;
}
