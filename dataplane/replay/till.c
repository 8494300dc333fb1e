#include "replay/till.h"

#include "replay/allocate.h"

struct purchase {
	struct alarm alarm;
	LIST_ENTRY(purchase) link;
	struct till *till;
	SHORT_TEXT(POLICY_MAX_ITEM_BYTES) item;
};

static bool is_order(const struct till *till, const struct decision *decision)
{
	const struct policy *policy = till->policy;

	if (decision->verdict != VERDICT_ADMITTED)
		return false;
	for (unsigned s = 0; s < policy->service_count; s++) {
		const struct policy_service *service = &policy->services[s];

		if (!span_equal(policy_span(policy, service->name),
				SHORT_TEXT_SPAN(decision->service)))
			continue;
		for (unsigned r = service->routes.first; r < policy_unmatched_route(service); r++)
			if (till->order->takes_stock[r] &&
			    span_equal(policy_span(policy, policy->routes[r].name),
				       SHORT_TEXT_SPAN(decision->route)))
				return true;
	}
	return false;
}

static void sell(struct alarm *alarm)
{
	struct purchase *purchase = CONTAINER_OF(alarm, struct purchase, alarm);
	struct lists *lists = purchase->till->lists;
	struct span item = SHORT_TEXT_SPAN(purchase->item);
	uint32_t units = lists_stock(lists, lists_item_key(lists, item), 0).units;

	if (units > 0) {
		lists_edit_stock(lists, LIST_ADD, item, 0, units - 1);
		purchase->till->tally->units_sold++;
	}
	LIST_REMOVE(purchase, link);
	deallocate(purchase);
}

static void take_order(struct till *till, struct span item)
{
	struct purchase *purchase = ALLOCATE(struct purchase, 0);
	uint64_t delay_ns = till->order->backend_delay_ms * NS_PER_MS;

	purchase->alarm.ring = sell;
	purchase->till = till;
	SHORT_TEXT_SET(purchase->item, item);
	LIST_INSERT_HEAD(&till->purchases, purchase, link);
	if (delay_ns)
		timer_set(&till->wire->alarms, &purchase->alarm.timer,
			  wire_now_ns(till->wire) + delay_ns);
	else
		sell(&purchase->alarm);
}

void till_take_orders(void *context)
{
	struct till *till = context;
	int slot;

	while ((slot = ring_slot_to_read(&till->samples.ring)) != RING_NO_SLOT) {
		const struct decision *decision = &till->samples.slots[slot].decision;

		if (is_order(till, decision))
			take_order(till, SHORT_TEXT_SPAN(decision->item));
		ring_finish_reading(&till->samples.ring);
	}
}

void till_finish(struct till *till)
{
	for (struct purchase *purchase = LIST_FIRST(&till->purchases), *next; purchase;
	     purchase = next) {
		next = LIST_NEXT(purchase, link);
		timer_stop(&purchase->alarm.timer);
		sell(&purchase->alarm);
	}
}
