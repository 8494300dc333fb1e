#include "admit/limiter.h"

#include "admit/fingerprint.h"

static uint64_t identify_text(const struct policy *policy, const struct hash_key *key,
			      uint64_t seed, struct policy_text text)
{
	return hash_bytes(key, seed, policy->text + text.offset, text.length);
}

static void identify_new_limit(struct limiter *limiter, const struct hash_key *key, unsigned index)
{
	limiter->limit_identities[index] = hash_pair(key, limiter->limits_made, 0);
	limiter->limit_marks[index] = limiter->limits_made++ % BUCKET_MARKS;
}

/* Of repeated cookies the first counts, so one cookie cannot disagree with itself. */
static bool sources_can_clash(const struct policy *policy, struct policy_range sources)
{
	return sources.count > 1 ||
	       (sources.count == 1 && policy->sources[sources.first].kind != SOURCE_COOKIE);
}

static bool limits_can_clash(const struct policy *policy, const struct policy_service *service,
			     struct policy_range limits)
{
	for (unsigned i = 0; i < limits.count; i++) {
		struct policy_range parts = policy->limits[limits.first + i].key;

		for (uint16_t p = parts.first; p < parts.first + parts.count; p++) {
			enum source_kind kind = policy->sources[p].kind;
			struct policy_range named = {p, kind < SOURCE_IP};

			if (sources_can_clash(policy,
					      kind == SOURCE_USER ? service->user_sources : named))
				return true;
		}
	}
	return false;
}

static bool limits_count_users(const struct policy *policy, struct policy_range limits)
{
	for (unsigned i = 0; i < limits.count; i++) {
		struct policy_range parts = policy->limits[limits.first + i].key;

		for (unsigned p = parts.first; p < parts.first + parts.count; p++)
			if (policy->sources[p].kind == SOURCE_USER)
				return true;
	}
	return false;
}

static void study_routes(struct limiter *limiter, const struct policy *policy,
			 const struct hash_key *key)
{
	for (unsigned s = 0; s < policy->service_count; s++) {
		const struct policy_service *service = &policy->services[s];
		uint64_t service_identity = identify_text(policy, key, 0, service->name);

		for (unsigned r = service->routes.first; r <= policy_unmatched_route(service);
		     r++) {
			const struct policy_route *route = &policy->routes[r];

			limiter->route_identities[r] =
				identify_text(policy, key, service_identity, route->name);
			limiter->keys_can_clash[r] =
				limits_can_clash(policy, service, service->limits) ||
				limits_can_clash(policy, service, route->limits);
			limiter->counts_users[r] = limits_count_users(policy, service->limits) ||
						   limits_count_users(policy, route->limits);
		}
	}
}

void limiter_init(struct limiter *limiter, const struct policy *policy, const struct hash_key *key)
{
	study_routes(limiter, policy, key);
	for (unsigned i = 0; i < policy->limit_count; i++)
		identify_new_limit(limiter, key, i);
}

void limiter_succeed(struct limiter *limiter, const struct limiter *former,
		     const struct succession *succession, const struct hash_key *key)
{
	const struct renumbering *limits = &succession->limits;
	bool is_taken[BUCKET_MARKS] = {0};

	study_routes(limiter, succession->policy, key);
	limiter->limits_made = former->limits_made;
	for (unsigned i = 0; i < limits->former_count; i++)
		is_taken[former->limit_marks[i]] = true;
	for (unsigned i = 0; i < limits->count; i++) {
		uint16_t was = limits->former_index[i];

		if (was != INDEX_GONE) {
			limiter->limit_identities[i] = former->limit_identities[was];
			limiter->limit_marks[i] = former->limit_marks[was];
			continue;
		}
		while (is_taken[limiter->limits_made % BUCKET_MARKS])
			limiter->limits_made++;
		identify_new_limit(limiter, key, i);
	}
}

/* One request's progress. What several limits may ask for is worked out once. */
struct claimant {
	const struct limiter *limiter;
	const struct lists *lists;
	const struct key_reader *reader;
	struct admit_case *prepared;
	bool awaits_body;
	bool knows_user, knows_address;
	bool is_allowlisted;
	struct key user;
	uint64_t address;
};

static struct key read_part(struct claimant *claimant, uint16_t source)
{
	const struct key_reader *reader = claimant->reader;
	const struct admit_case *prepared = claimant->prepared;

	switch (reader->policy->sources[source].kind) {
	case SOURCE_IP:
		return (struct key){.state = KEY_ABSENT}; /* as every absent part: the address */
	case SOURCE_USER:
		if (reader->request->service->rules.user_proof != USER_UNVERIFIED)
			return prepared->rules.user;
		if (!claimant->knows_user)
			claimant->user = key_read(reader, reader->request->service->user_sources);
		claimant->knows_user = true;
		return claimant->user;
	case SOURCE_ITEM:
		if (!prepared->has_item)
			return (struct key){KEY_ABSENT, prepared->item_awaits_body, 0};
		return (struct key){KEY_FOUND, false, prepared->item};
	case SOURCE_ROUTE:
		if (!prepared->knows_route)
			return (struct key){KEY_ABSENT, true, 0};
		return (struct key){KEY_FOUND, false,
				    claimant->limiter->route_identities[prepared->ruling.route]};
	default:
		return key_read(reader, (struct policy_range){source, 1});
	}
}

static void learn_address(struct claimant *claimant)
{
	const struct address *client = &claimant->reader->request->client;

	if (claimant->knows_address)
		return;
	claimant->knows_address = true;
	claimant->address = fingerprint_customer(claimant->reader->hash_key, client);
	claimant->is_allowlisted = lists_allows(claimant->lists, client);
}

/* A composite key is of the kind of its most easily invented part: the least. */
static enum bucket_kind kind_of_part(enum source_kind source)
{
	if (source == SOURCE_ROUTE)
		return BUCKET_ADDRESS;
	return source == SOURCE_ITEM ? BUCKET_ITEM : BUCKET_OTHER;
}

/* False if a part of the key is invalid. */
static bool claim_limit(struct claimant *claimant, unsigned index)
{
	const struct policy *policy = claimant->reader->policy;
	const struct policy_limit *limit = &policy->limits[index];
	uint64_t fingerprint = claimant->limiter->limit_identities[index];
	enum bucket_kind kind = BUCKET_ADDRESS;
	bool applies = true;

	for (uint16_t p = limit->key.first; p < limit->key.first + limit->key.count; p++) {
		struct key part = read_part(claimant, p);

		if (part.state == KEY_INVALID)
			return false;
		claimant->awaits_body |= part.awaits_body;
		if (part.state == KEY_FOUND) {
			fingerprint = fingerprint_join(fingerprint, part.fingerprint);
			kind = MIN(kind, kind_of_part(policy->sources[p].kind));
		} else if (part.awaits_body) {
			applies = false;
		} else {
			learn_address(claimant);
			fingerprint = fingerprint_join(fingerprint, claimant->address);
			applies &= !claimant->is_allowlisted;
		}
	}
	if (applies)
		claimant->prepared->buckets[claimant->prepared->bucket_count++] =
			(struct bucket_claim){
				bucket_key_marked(bucket_key(fingerprint, kind),
						  claimant->limiter->limit_marks[index]),
				limit};
	return true;
}

OUT_OF_LINE enum claims_outcome limiter_claim_one(const struct limiter *limiter,
						  const struct lists *lists,
						  const struct key_reader *reader, unsigned limit,
						  struct admit_case *prepared)
{
	struct claimant claimant = {
		.limiter = limiter, .lists = lists, .reader = reader, .prepared = prepared};

	if (!claim_limit(&claimant, limit))
		return CLAIMS_INVALID;
	return claimant.awaits_body ? CLAIMS_AWAIT_BODY : CLAIMS_COMPLETE;
}

OUT_OF_LINE static void claim_dry_limits(const struct limiter *limiter, const struct lists *lists,
					 const struct key_reader *reader, const uint16_t *limits,
					 unsigned count, struct admit_case *prepared)
{
	uint8_t enforced = prepared->bucket_count;

	for (unsigned i = 0; i < count; i++) {
		enum claims_outcome outcome =
			limiter_claim_one(limiter, lists, reader, limits[i], prepared);

		prepared->dry.has_invalid_key |= outcome == CLAIMS_INVALID;
		prepared->dry.awaits_body |= outcome == CLAIMS_AWAIT_BODY;
	}
	prepared->dry.applies = true;
	prepared->dry.bucket_count = prepared->bucket_count - enforced;
	prepared->bucket_count = enforced;
}

enum claims_outcome limiter_claim(const struct limiter *limiter, const struct lists *lists,
				  const struct key_reader *reader, struct admit_case *prepared)
{
	struct claimant claimant = {
		.limiter = limiter, .lists = lists, .reader = reader, .prepared = prepared};
	struct policy_range shared = reader->request->service->limits;
	struct policy_range own = prepared->knows_route
					  ? reader->policy->routes[prepared->ruling.route].limits
					  : (struct policy_range){0};
	uint16_t dry_limits[POLICY_MAX_REQUEST_LIMITS];
	unsigned dry_count = 0;

	for (unsigned i = 0; i < shared.count + own.count; i++) {
		unsigned index = i < shared.count ? shared.first + i : own.first + i - shared.count;

		if (UNLIKELY(reader->policy->limits[index].dry_run))
			dry_limits[dry_count++] = (uint16_t)index;
		else if (!claim_limit(&claimant, index))
			return CLAIMS_INVALID;
	}
	if (UNLIKELY(dry_count > 0))
		claim_dry_limits(limiter, lists, reader, dry_limits, dry_count, prepared);
	return claimant.awaits_body ? CLAIMS_AWAIT_BODY : CLAIMS_COMPLETE;
}
