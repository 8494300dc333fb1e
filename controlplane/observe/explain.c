/* Finds the service that a URL means, and asks the dataplane's judge about a request to it. */
#include "controlplane/observe/observe.h"
#include "controlplane/observe/verdict_log.h"
#include "controlplane/text.h"

static const char *const outcome_names[FINDING_OUTCOME_COUNT] = {
	[FINDING_PASSES] = "passes",
	[FINDING_REFUSES] = "refuses",
	[FINDING_WOULD_REFUSE] = "would_refuse",
	[FINDING_ANSWERS] = "answers",
};

_Static_assert(POLICY_MAX_SERVICES <= 32, "a set of services is one word");

static uint32_t services_listening(const struct policy *policy, const struct address *address,
				   uint16_t port)
{
	uint32_t services = 0;

	for (unsigned i = 0; i < policy->listener_count; i++) {
		const struct socket_address *listener = &policy->listeners[i].address;

		if ((!port || listener->port == port) &&
		    (!address || address_equal(&listener->address, address)))
			services |= 1u << policy->listeners[i].service;
	}
	return services;
}

static uint32_t services_naming(const struct policy *policy, struct span host)
{
	uint32_t services = 0;

	for (unsigned s = 0; s < policy->service_count; s++)
		for (unsigned r = 0; r < policy->services[s].routes.count; r++) {
			struct policy_range hosts =
				policy->routes[policy->services[s].routes.first + r].hosts;

			for (unsigned i = hosts.first; i < hosts.first + hosts.count; i++)
				if (span_equal_any_case(policy_span(policy, policy->words[i]),
							host))
					services |= 1u << s;
		}
	return services;
}

/* A name is never resolved: it may lead to a balancer, which may also have ended TLS. */
static uint32_t services_meant(const struct policy *policy, const struct explain_request *request)
{
	struct span name = SHORT_TEXT_SPAN(request->question.service);
	struct span host = SHORT_TEXT_SPAN(request->host);
	struct address address;

	for (unsigned i = 0; i < policy->service_count; i++)
		if (span_equal(policy_span(policy, policy->services[i].name), name))
			return 1u << i;
	if (name.length > 0)
		return 0;
	if (address_parse(host, &address))
		return services_listening(policy, &address, request->port);

	uint32_t services = services_listening(policy, NULL, request->port);
	if (!services && !request->states_port)
		services = services_listening(policy, NULL, 0);

	uint32_t named = services & services_naming(policy, host);
	return named ? named : services;
}

static void fail_for_service(struct client *client, const char *problem)
{
	const struct policy *policy = client->plane->config->policy;
	char names[POLICY_MAX_SERVICES * (OBSERVED_NAME_BYTES + 2)], *end = names;

	for (unsigned i = 0; i < policy->service_count; i++)
		end = span_put(span_put(end, i ? SPAN(", ") : SPAN("")),
			       policy_span(policy, policy->services[i].name));
	client_fail(client, "%s; give --service one of: %.*s", problem, (int)(end - names), names);
}

/* The dataplane knows that an address is listed, and only we know by which entry and from where. */
static json_t *describe_listing(const struct list *list, const struct address *client,
				const char *reason)
{
	const struct entry *entry =
		list_find_cover(list, &(struct prefix){*client, PREFIX_HOST_LENGTH});
	char text[ADDRESS_TEXT_BYTES], sources[64], *end = sources;

	if (!entry)
		return text_json(span_of(reason));

	struct prefix prefix = key_prefix(entry_key(entry));
	*end = '\0';
	for (enum origin origin = 0; origin < ORIGIN_COUNT; origin++)
		if (entry_has(entry, origin))
			end = stpcpy(stpcpy(end, end > sources ? ", " : ""), origin_names[origin]);
	return text_json_format("%s (entry %s, from %s)", reason, prefix_format(&prefix, text),
				sources);
}

static json_t *describe_finding(const struct controlplane *plane, const struct finding *finding,
				const struct address *client)
{
	json_t *reason;

	if (strcmp(finding->rule, "blacklist") == 0 && finding->outcome != FINDING_PASSES)
		reason = describe_listing(&plane->lists[LIST_BLACKLIST], client, finding->reason);
	else if (strcmp(finding->rule, "allowlist") == 0)
		reason = describe_listing(&plane->lists[LIST_ALLOWLIST], client, finding->reason);
	else
		reason = text_json(span_of(finding->reason));
	return json_pack("{ss ss so}", "rule", finding->rule, "outcome",
			 outcome_names[finding->outcome], "reason", reason);
}

static bool decides(const struct finding *finding, const struct decision *decision)
{
	if (finding->outcome == FINDING_ANSWERS)
		return true;
	if (decision->verdict != VERDICT_ADMITTED)
		return finding->outcome == FINDING_REFUSES && finding->verdict == decision->verdict;
	return finding->outcome == FINDING_WOULD_REFUSE && finding->verdict == decision->would_be;
}

static void add_findings(json_t *report, const struct controlplane *plane,
			 const struct explanation *explanation)
{
	json_t *checks = json_array(), *deciding = NULL;

	for (unsigned i = 0; i < explanation->finding_count; i++) {
		const struct finding *finding = &explanation->findings[i];
		json_t *check = describe_finding(plane, finding, &explanation->decision.client);

		json_array_append_new(checks, check);
		if (!deciding && decides(finding, &explanation->decision))
			deciding = check;
	}
	json_object_update_new(
		report, json_pack("{sO? sO? so}", "rule", json_object_get(deciding, "rule"),
				  "reason", json_object_get(deciding, "reason"), "checks", checks));
}

static json_t *describe_status(const struct explanation *explanation)
{
	if (explanation->decision.verdict == VERDICT_ADMITTED || explanation->is_dropped)
		return json_null();
	return json_integer(explanation->status);
}

static void on_explanation(void *context, struct span answer)
{
	const struct explanation *explanation = (const void *)answer.data;
	struct client *client = context;

	if (answer.length != sizeof(*explanation)) {
		client_fail(client, DATAPLANE_RESTARTING);
		return;
	}
	if (!explanation->knows_service) {
		fail_for_service(client, "a reload has just removed that service");
		return;
	}

	json_t *report = describe_decision(&explanation->decision);
	if (!explanation->has_client)
		json_object_set_new(report, "client", json_null());
	json_object_update_new(
		report,
		json_pack("{so so sb so sb}", "pool", text_json(SHORT_TEXT_SPAN(explanation->pool)),
			  "status", describe_status(explanation), "dropped",
			  explanation->is_dropped, "retry_after_s",
			  explanation->retry_after_s ? json_integer(explanation->retry_after_s)
						     : json_null(),
			  "service_is_dry_run", explanation->service_is_dry_run));
	add_findings(report, client->plane, explanation);
	client_answer(client, report, NULL);
}

static void ask(struct client *client, const struct explain_question *question, struct span http)
{
	size_t length = sizeof(*question) + http.length;
	char *body = must_have(malloc(length));

	span_put(mempcpy(body, question, sizeof(*question)), http);
	if (!link_ask_for_bytes(client->plane->feeder.link, MESSAGE_EXPLAIN,
				(struct span){body, length}, on_explanation, client))
		client_fail(client, DATAPLANE_RESTARTING);
	free(body);
}

void report_explanation(struct client *client)
{
	const struct policy *policy = client->plane->config->policy;
	struct explain_request request;

	if (client->body.length < sizeof(request)) {
		client_fail(client, UNREADABLE_REQUEST);
		return;
	}
	memcpy(&request, client->body.data, sizeof(request));

	uint32_t services = services_meant(policy, &request);
	if (__builtin_popcount(services) != 1) {
		fail_for_service(client, services ? "the URL could mean several services"
					 : request.question.service.length
						 ? "no service has that name"
						 : "no service listens where the URL points");
		return;
	}
	SHORT_TEXT_SET(request.question.service,
		       policy_span(policy, policy->services[__builtin_ctz(services)].name));
	ask(client, &request.question, span_after(client->body, sizeof(request)));
}
