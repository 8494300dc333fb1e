#include "admit/hearing.h"

#include "admit/fingerprint.h"
#include "admit/token_mac.h"

/* An lcore whose clock is a little behind must not find a valid token forgotten. */
#define TOKEN_AFTERLIFE_S 1

static const struct timetable *find_timetable(const struct hearing *hearing,
					      struct admit_workspace *workspace)
{
	static const struct timetable always = {.is_open = true};
	const struct judge *judge = hearing->judge;
	uint16_t route = hearing->prepared->ruling.route;
	struct timetable *timetable = &workspace->timetables[route];

	if (hearing->rules->windows.count == 0)
		return &always;
	if (UNLIKELY(timetable->edition != judge->rules.edition ||
		     hearing->unix_s < timetable->from_s ||
		     hearing->unix_s >= timetable->until_s)) {
		timetable_draw_up(timetable, judge->policy, &judge->policy->routes[route],
				  hearing->unix_s);
		timetable->edition = judge->rules.edition;
	}
	return timetable;
}

void hearing_begin(struct hearing *hearing, const struct judge *judge,
		   struct admit_workspace *workspace, const struct key_reader *reader,
		   struct admit_case *prepared, uint64_t now_ns)
{
	static const struct route_rules none;
	const struct policy_route *route = &judge->policy->routes[prepared->ruling.route];

	hearing->judge = judge;
	hearing->reader = reader;
	hearing->prepared = prepared;
	/* Under `items`, only a readable item says that the request is this route's. */
	hearing->rules = prepared->knows_route || route->items.count == 0 ? &route->rules : &none;
	hearing->now_ns = now_ns;
	hearing->unix_ns = judge_unix_ns(judge, now_ns);
	hearing->unix_s = hearing->unix_ns / (int64_t)NS_PER_S;
	hearing->timetable = find_timetable(hearing, workspace);
	hearing->awaits_body = hearing->knows_user = hearing->knows_item = false;
	prepared->rules = (struct rules_case){0};
}

static const struct user *read_user_once(struct hearing *hearing)
{
	if (!hearing->knows_user)
		hearing->user = user_read(
			hearing->reader,
			judge_user_keyring(hearing->judge, hearing->reader->request->service),
			hearing->unix_s);
	hearing->knows_user = true;
	return &hearing->user;
}

const struct user *hearing_user(struct hearing *hearing)
{
	hearing->awaits_body |= read_user_once(hearing)->awaits_body;
	return &hearing->user;
}

bool hearing_lacks_user(struct hearing *hearing)
{
	return hearing_user(hearing)->state == PROOF_ABSENT && hearing->user.awaits_body;
}

bool hearing_lacks_item(const struct hearing *hearing)
{
	return !hearing->prepared->has_item && hearing->prepared->item_awaits_body;
}

/* The case has only a key that means nothing on another box. */
struct span hearing_item_text(struct hearing *hearing)
{
	struct route_match match = {.item.text = SPAN("")};

	if (hearing->knows_item)
		return hearing->item;
	if (hearing->prepared->has_item)
		router_match(&hearing->judge->router, hearing->reader, &match);
	hearing->knows_item = true;
	return hearing->item = match.item.text;
}

static uint64_t user_key(const struct hearing *hearing)
{
	return lists_user_key(hearing->judge->lists, hearing->user.name);
}

void hearing_await_user(struct hearing *hearing)
{
	const struct admit_request *request = hearing->reader->request;

	if (!request->has_body && !request->body_is_too_large)
		hearing->awaits_body |=
			key_read(hearing->reader, request->service->user_sources).awaits_body;
}

bool hearing_is_blocked(struct hearing *hearing)
{
	const struct lists *lists = hearing->judge->lists;

	if (!lists_blocks_any_user(lists))
		return false;

	const struct user *user = read_user_once(hearing);
	/* That somebody is blocked must not turn everybody's uploads away. */
	hearing->awaits_body |= user->awaits_body && !hearing->reader->request->body_is_too_large;
	return user->state == PROOF_GOOD && lists_blocks_user(lists, user_key(hearing));
}

bool hearing_is_reserved(struct hearing *hearing)
{
	return lists_reserved(hearing->judge->lists, hearing->prepared->item, user_key(hearing));
}

bool hearing_has_bought(struct hearing *hearing)
{
	return lists_bought(hearing->judge->lists, hearing->prepared->item, user_key(hearing));
}

struct stock_level hearing_stock(const struct hearing *hearing)
{
	const struct opening *opening = &hearing->timetable->opening;

	if (!hearing->prepared->has_item || !lists_know_any_stock(hearing->judge->lists))
		return (struct stock_level){0};
	return lists_stock(hearing->judge->lists, hearing->prepared->item,
			   opening->until_s ? opening->from_s + opening->offset_s
					    : STOCK_NO_OPENING);
}

bool hearing_demands_token(const struct hearing *hearing)
{
	const struct judge *judge = hearing->judge;
	uint16_t pool = judge->policy->routes[hearing->prepared->ruling.route].pool;

	return hearing->rules->demand.step.length > 0 &&
	       (!hearing->rules->demand.only_when_busy ||
		pools_is_busy(judge->pools, pool, hearing->now_ns));
}

/* It is known by its MAC, so another spelling of it is no new token. */
static enum proof_state note_single_use(struct hearing *hearing, const struct token *token)
{
	struct rules_case *notes = &hearing->prepared->rules;
	uint64_t halves[2];

	memcpy(halves, token->mac, sizeof(halves));
	notes->token = hash_pair(&hearing->judge->key, halves[0], halves[1]);
	notes->token_until_ns =
		(uint64_t)MIN(token->expiry_s + TOKEN_AFTERLIFE_S, FOR_EVER_S) * NS_PER_S;
	return allowance_is_spent(ledger_look(&hearing->judge->rules.ledgers->tokens, notes->token,
					      (uint64_t)hearing->unix_ns))
		       ? PROOF_SPENT
		       : PROOF_GOOD;
}

enum proof_state hearing_token(struct hearing *hearing)
{
	const struct token_demand *demand = &hearing->rules->demand;
	struct key_text given = key_read_text(hearing->reader, demand->sources);
	struct token token;

	hearing->awaits_body |= given.awaits_body;
	if (given.state == KEY_INVALID)
		return PROOF_AMBIGUOUS;
	if (given.state == KEY_ABSENT)
		return given.awaits_body ? PROOF_GOOD : PROOF_ABSENT;
	if (hearing_lacks_user(hearing) || hearing_lacks_item(hearing))
		return PROOF_GOOD;

	struct token_subject subject = {policy_span(hearing->judge->policy, demand->step),
					hearing->user.name, hearing_item_text(hearing)};
	enum proof_state state = token_check(&hearing->judge->rules.keyring, &subject, given.text,
					     hearing->unix_s, &token);
	return state == PROOF_GOOD && demand->once ? note_single_use(hearing, &token) : state;
}

void hearing_note_user(struct hearing *hearing)
{
	const struct judge *judge = hearing->judge;
	struct key *key = &hearing->prepared->rules.user;

	if (hearing->reader->request->service->rules.user_proof == USER_UNVERIFIED ||
	    !judge->limiter.counts_users[hearing->prepared->ruling.route])
		return;

	const struct user *user = read_user_once(hearing);
	key->awaits_body = user->awaits_body;
	key->state = user->state == PROOF_GOOD        ? KEY_FOUND
		     : user->state == PROOF_AMBIGUOUS ? KEY_INVALID
						      : KEY_ABSENT;
	key->fingerprint = fingerprint_text(&judge->key, user->name);
}

/* Nothing of this box or this request but the user and the item goes in. */
static bool wins_draw(struct hearing *hearing, uint64_t round)
{
	const struct hash_key *key =
		&hearing->judge->rules.lottery_keys[hearing->prepared->ruling.route];
	struct span item = hearing_item_text(hearing), user = hearing->user.name;
	uint64_t ticket = hash_pair(key, (uint64_t)hearing->timetable->opening.from_s, round);

	ticket = hash_bytes(key, ticket, item.data, item.length);
	if (user.length > 0)
		ticket = hash_bytes(key, ticket, user.data, user.length);
	else
		ticket = hash_pair(key, ticket,
				   fingerprint_customer(key, &hearing->reader->request->client));
	return hash_reduce(ticket, LOTTERY_CERTAIN) < hearing->rules->lottery.chance;
}

void hearing_note_draw(struct hearing *hearing)
{
	const struct timetable *timetable = hearing->timetable;
	struct rules_case *notes = &hearing->prepared->rules;
	uint64_t window_ns = hearing->rules->lottery.window_ms * NS_PER_MS;
	uint64_t elapsed_ns = (uint64_t)hearing->unix_ns - timetable->opening.from_s * NS_PER_S;

	if (hearing_lacks_user(hearing) || hearing_lacks_item(hearing) ||
	    wins_draw(hearing, window_ns ? elapsed_ns / window_ns : 0))
		return;

	uint64_t wait_ns = window_ns ? window_ns - elapsed_ns % window_ns : NEVER_NS;
	if (window_ns && timetable->opening.until_s &&
	    hearing->unix_ns + wait_ns >= timetable->opening.until_s * NS_PER_S)
		wait_ns = NEVER_NS;
	if (timetable->next_s)
		wait_ns = MIN(wait_ns, timetable->next_s * NS_PER_S - hearing->unix_ns);
	notes->has_lost_draw = true;
	notes->next_draw_s = wait_ns == NEVER_NS ? 0 : seconds_rounded_up(wait_ns);
}

void hearing_note_stock(struct hearing *hearing, struct stock_level stock)
{
	struct admit_case *prepared = hearing->prepared;
	uint64_t thousandths = (uint64_t)stock.units * hearing->rules->stock.factor;
	uint64_t route = hearing->judge->limiter.route_identities[prepared->ruling.route];

	prepared->rules.stock_quota = (uint32_t)MIN(
		(thousandths + STOCK_FACTOR_UNIT - 1) / STOCK_FACTOR_UNIT, UINT32_MAX);
	prepared->rules.stock_window =
		fingerprint_join(fingerprint_join(route, prepared->item),
				 (uint64_t)hearing->timetable->opening.from_s);
}
