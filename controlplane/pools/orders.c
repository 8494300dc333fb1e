#include "controlplane/pools/orders.h"

#include "common/log.h"

static bool has_server(const struct policy *policy, const struct socket_address *server)
{
	for (unsigned i = 0; i < policy->server_count; i++)
		if (socket_address_equal(&policy->servers[i], server))
			return true;
	return false;
}

static bool has_route(const struct policy *policy, uint64_t identity)
{
	FOR_EACH_ROUTE (service, route, policy)
		if (policy_route_identity(policy, service, route) == identity)
			return true;
	return false;
}

static bool is_over(const struct shed *shed, int64_t now_ms)
{
	return shed->until_ms != 0 && shed->until_ms <= now_ms;
}

const struct shed *orders_find_shed(const struct orders *orders, uint64_t route)
{
	for (unsigned i = 0; i < orders->shed_count; i++)
		if (orders->shed[i].route == route && !is_over(&orders->shed[i], unix_time_ms()))
			return &orders->shed[i];
	return NULL;
}

bool orders_set_drained(struct orders *orders, const struct socket_address *server, bool is_drained)
{
	unsigned before = orders->drained_count;

	for (unsigned i = before; i-- > 0;)
		if (socket_address_equal(&orders->drained[i], server))
			orders->drained[i] = orders->drained[--orders->drained_count];

	bool was_drained = orders->drained_count < before;
	if (is_drained && has_server(orders->config->policy, server))
		orders->drained[orders->drained_count++] = *server;
	return was_drained;
}

bool orders_set_shed(struct orders *orders, struct shed shed)
{
	bool was_shed = orders_find_shed(orders, shed.route) != NULL;

	for (unsigned i = orders->shed_count; i-- > 0;)
		if (orders->shed[i].route == shed.route)
			orders->shed[i] = orders->shed[--orders->shed_count];
	if (shed.percent > 0 && has_route(orders->config->policy, shed.route))
		orders->shed[orders->shed_count++] = shed;
	return was_shed;
}

static void ignore_answer(void *context, struct span answer)
{
	(void)context;
	(void)answer;
}

void orders_send(const struct orders *orders)
{
	struct pool_orders message = {.drained_count = (uint16_t)orders->drained_count};
	int64_t now_ms = unix_time_ms();

	memcpy(message.drained, orders->drained, sizeof(message.drained));
	for (const struct shed *shed = orders->shed; shed < orders->shed + orders->shed_count;
	     shed++)
		if (!is_over(shed, now_ms))
			message.shed[message.shed_count++] = (struct shed_order){
				shed->route, shed->until_ms ? shed->until_ms - now_ms : 0,
				shed->percent};
	link_ask_for_bytes(orders->link, MESSAGE_ORDERS,
			   (struct span){(const char *)&message, sizeof(message)}, ignore_answer,
			   NULL);
}

void orders_commit(struct orders *orders)
{
	orders_save(orders);
	orders_send(orders);
}

void orders_follow_policy(struct orders *orders)
{
	const struct policy *policy = orders->config->policy;
	unsigned before = orders->drained_count + orders->shed_count;

	for (unsigned i = orders->drained_count; i-- > 0;)
		if (!has_server(policy, &orders->drained[i]))
			orders->drained[i] = orders->drained[--orders->drained_count];
	for (unsigned i = orders->shed_count; i-- > 0;)
		if (!has_route(policy, orders->shed[i].route))
			orders->shed[i] = orders->shed[--orders->shed_count];
	if (orders->drained_count + orders->shed_count < before)
		orders_commit(orders);
}

void orders_start(struct orders *orders, const struct config *config, struct link *link,
		  int state_directory)
{
	orders->config = config;
	orders->link = link;
	orders->directory = state_directory;
	orders_load(orders);
	if (orders->drained_count + orders->shed_count > 0)
		log_info("orders still in force: %u from `drain`, %u from `shed`",
			 orders->drained_count, orders->shed_count);
}
