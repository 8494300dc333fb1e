/* A route's `require`. */
#include "controlplane/config/rules.h"
#include "controlplane/config/sections.h"

#define MOST_PARAMETER_BYTES POLICY_MAX_INSPECTED_BODY_BYTES

static void read_format(const struct value *value, void *format)
{
#define X(name) #name,
	*(enum parameter_format *)format =
		value_choice(value, (const char *const[]){PARAMETER_FORMATS(X) NULL});
#undef X
}

#define PARAMETER_FIELD(field) offsetof(struct policy_parameter, field)

static const struct key parameter_keys[] = {
	{"from", read_sources, PARAMETER_FIELD(sources), .required = "form:quantity"},
	{"format", read_format, .offset = PARAMETER_FIELD(format)},
	{"min", read_uint32, PARAMETER_FIELD(least), .most = UINT32_MAX - 1},
	{"max", read_uint32, PARAMETER_FIELD(most), .most = UINT32_MAX - 1},
	{"min_length", read_uint32, PARAMETER_FIELD(least_bytes), .least = 1,
	 .most = MOST_PARAMETER_BYTES},
	{"max_length", read_uint32, PARAMETER_FIELD(most_bytes), .least = 1,
	 .most = MOST_PARAMETER_BYTES},
	{0},
};

static void read_parameter(const struct value *value, struct policy_range *parameters)
{
	struct policy_rules *rules = &policy_of(value)->rules;
	struct policy_parameter parameter = {
		.least_bytes = 1, .most_bytes = MOST_PARAMETER_BYTES, .most = UINT32_MAX};

	if (value->node->type == YAML_MAPPING_NODE)
		value_read_mapping(value, parameter_keys, &parameter);
	else
		read_sources(value, &parameter.sources);
	if (parameter.format != PARAMETER_integer &&
	    (parameter.least > 0 || parameter.most < UINT32_MAX))
		value_fail(value, "`min` and `max` bound a number; add format: integer, or write "
				  "min_length and max_length");
	if (parameter.least > parameter.most || parameter.least_bytes > parameter.most_bytes)
		value_fail(value,
			   "a minimum is above its maximum, so no value would do; swap them");
	if (parameters->count == POLICY_MAX_ROUTE_PARAMETERS)
		value_fail(value, "a route requires at most %d parameters; list fewer",
			   POLICY_MAX_ROUTE_PARAMETERS);
	rules->parameters[policy_claim(value, &rules->parameter_count, POLICY_MAX_PARAMETERS,
				       "required parameters", parameters)] = parameter;
}

static void read_requirement(const struct value *value, void *target)
{
	struct route_draft *draft = target;
	struct route_rules *rules = &draft->route.rules;

	if (value->node->type == YAML_MAPPING_NODE || strchr(value_text(value), ':')) {
		read_parameter(value, &rules->parameters);
		return;
	}

	/* The last is here for the error's sake: what has a colon never comes this far. */
	bool *needs[] = {&rules->needs_user, &rules->needs_reservation, &rules->has_purchase_limit};
	bool *need = needs[value_choice(value, CHOICES("user", "reservation", "purchase_limit",
						       "a source like query:NAME"))];

	require_user(value, draft->service->user_sources.count > 0);
	*need = rules->needs_user = true;
	if (need == &rules->needs_user)
		return;
	route_require_item(value, &draft->route);
	if (!value->reader->config->redis.configured)
		value_fail(value,
			   "only Redis can say who has reserved or bought; add a redis section");
}

void read_requirements(const struct value *value, void *route_draft)
{
	value_each_of_some(value, read_requirement, route_draft);
}
