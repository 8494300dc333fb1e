#include "replay/survey.h"

#include "replay/framer.h"

struct survey {
	const struct replay_order *order;
	const struct policy *policy;
	struct replay_outcome *outcome;
};

static bool is_same(const struct socket_address *a, const struct socket_address *b)
{
	return a->port == b->port && address_equal(&a->address, &b->address);
}

static int find_server(const struct replay_outcome *outcome, const struct socket_address *address)
{
	for (unsigned i = 0; i < outcome->server_count; i++)
		if (is_same(&outcome->servers[i].address, address))
			return (int)i;
	return -1;
}

/* Only listeners that read requests count. Without `address`, any on the port. */
static uint16_t service_at(const struct policy *policy, const struct address *address,
			   uint16_t port)
{
	for (unsigned i = 0; i < policy->listener_count; i++) {
		const struct policy_listener *listener = &policy->listeners[i];

		if (listener->protocol != PROTOCOL_TCP &&
		    (port == 0 || listener->address.port == port) &&
		    (!address || address_equal(&listener->address.address, address)))
			return listener->service;
	}
	return REPLAY_NO_SERVICE;
}

static bool is_listener(const struct policy *policy, const struct socket_address *server)
{
	return server->port &&
	       service_at(policy, &server->address, server->port) != REPLAY_NO_SERVICE;
}

static uint16_t likeliest_service(const struct policy *policy, const struct socket_address *server)
{
	uint16_t service = service_at(policy, &server->address, server->port);

	if (service == REPLAY_NO_SERVICE)
		service = service_at(policy, NULL, server->port);
	return service == REPLAY_NO_SERVICE ? service_at(policy, NULL, 0) : service;
}

static const struct replay_choice *choice_of(const struct replay_order *order,
					     const struct socket_address *server)
{
	for (const struct replay_choice *choice = order->choices;
	     choice < order->choices + order->choice_count; choice++)
		if (choice->has_address ? is_same(&choice->server, server)
					: choice->server.port == server->port)
			return choice;
	return NULL;
}

/* Rushgate's own captures hold each admitted request a second time, on its way to a pool. */
static bool is_backend_leg(const struct survey *survey, const struct flow *flow)
{
	const struct settings *settings = &survey->order->settings;

	for (unsigned i = 0; i < settings->port_count; i++)
		if (port_settings_owns(&settings->ports[i], &flow->remote))
			for (unsigned s = 0; s < survey->policy->server_count; s++)
				if (is_same(&survey->policy->servers[s],
					    &(struct socket_address){flow->local,
								     flow->local_port}))
					return true;
	return false;
}

/* When the list is full, the quietest server gives way. */
static struct replay_server *add_server(struct replay_outcome *outcome,
					const struct socket_address *address)
{
	struct replay_server *place = outcome->servers;

	if (outcome->server_count < REPLAY_MOST_SERVERS)
		place += outcome->server_count++;
	else
		for (unsigned i = 0; i < REPLAY_MOST_SERVERS; i++)
			if (outcome->servers[i].frames < place->frames)
				place = &outcome->servers[i];
	*place = (struct replay_server){.address = *address, .service = REPLAY_NO_SERVICE};
	return place;
}

static void note_segment(const struct survey *survey, const struct recorded *segment)
{
	struct socket_address address = {segment->flow.local, segment->flow.local_port};
	struct span bytes = span_after(segment->payload, preamble_length(segment->payload));
	bool is_request = starts_like_request(bytes), is_tls = starts_like_tls(bytes);
	int known = find_server(survey->outcome, &address);

	if (known < 0 && !choice_of(survey->order, &address) &&
	    !is_listener(survey->policy, &address) &&
	    (!(is_request || is_tls) || is_backend_leg(survey, &segment->flow)))
		return;

	struct replay_server *server = known < 0 ? add_server(survey->outcome, &address)
						 : &survey->outcome->servers[known];
	server->frames++;
	server->requests += is_request;
	server->tls_handshakes += is_tls;
}

static void note_answer(struct replay_outcome *outcome, const struct flow *flow)
{
	int known = find_server(outcome, &(struct socket_address){flow->remote, flow->remote_port});

	if (known >= 0)
		outcome->servers[known].answers_syns = true;
}

static uint64_t requests_on(const struct replay_outcome *outcome, uint16_t port)
{
	uint64_t requests = 0;

	for (unsigned i = 0; i < outcome->server_count; i++)
		if (outcome->servers[i].address.port == port)
			requests += outcome->servers[i].requests;
	return requests;
}

/* The port with the most plain requests, and preferably one that a listener has too; or 0. */
static uint16_t likeliest_port(const struct survey *survey)
{
	const struct replay_outcome *outcome = survey->outcome;
	uint64_t best_score = 0;
	uint16_t best = 0;

	for (const struct replay_server *server = outcome->servers;
	     server < outcome->servers + outcome->server_count; server++) {
		uint16_t port = server->address.port;
		bool is_familiar = service_at(survey->policy, NULL, port) != REPLAY_NO_SERVICE;
		uint64_t score = (uint64_t)is_familiar << 63 | requests_on(outcome, port);

		if (server->requests > 0 && score > best_score) {
			best_score = score;
			best = port;
		}
	}
	return best;
}

static bool listeners_were_asked(const struct survey *survey)
{
	for (unsigned i = 0; i < survey->outcome->server_count; i++) {
		const struct replay_server *server = &survey->outcome->servers[i];

		if (server->requests > 0 && is_listener(survey->policy, &server->address))
			return true;
	}
	return false;
}

static void assign_services(const struct survey *survey)
{
	const struct policy *policy = survey->policy;
	uint16_t guessed_port = listeners_were_asked(survey) ? 0 : likeliest_port(survey);

	for (unsigned i = 0; i < survey->outcome->server_count; i++) {
		struct replay_server *server = &survey->outcome->servers[i];
		const struct replay_choice *choice = choice_of(survey->order, &server->address);
		bool is_guessed = is_listener(policy, &server->address) ||
				  (guessed_port && server->address.port == guessed_port);

		if (choice && choice->service != REPLAY_NO_SERVICE)
			server->service = choice->service;
		else if (survey->order->choice_count ? choice != NULL : is_guessed)
			server->service = likeliest_service(policy, &server->address);
	}
}

void survey_capture(struct capture *capture, const struct replay_order *order,
		    const struct policy *policy)
{
	struct survey survey = {order, policy, capture->outcome};
	struct recorded segment;

	while (capture_next(capture, &segment))
		if (recorded_answers_syn(&segment))
			note_answer(capture->outcome, &segment.flow);
		else
			note_segment(&survey, &segment);
	assign_services(&survey);
}

const struct replay_server *survey_server(const struct replay_outcome *outcome,
					  const struct flow *flow)
{
	int known = find_server(outcome, &(struct socket_address){flow->local, flow->local_port});

	return known < 0 || outcome->servers[known].service == REPLAY_NO_SERVICE
		       ? NULL
		       : &outcome->servers[known];
}
