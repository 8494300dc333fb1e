#include "admit/dry_run.h"

#include "admit/budgets.h"

/* The dry limits' buckets are spent only when the request would have passed them all. */
static enum verdict ask_dry_limits(struct judge *judge, struct admit_workspace *workspace,
				   const struct admit_case *prepared, enum admit_mode mode,
				   uint64_t now_ns)
{
	const struct dry_run_case *dry = &prepared->dry;
	struct ruling so_far = {.kind = dry->awaits_body ? RULING_NEEDS_BODY : RULING_ADMIT};

	if (dry->has_invalid_key)
		return VERDICT_INVALID;

	struct ruling ruling =
		judge_ask_buckets(judge, workspace, prepared->buckets + prepared->bucket_count,
				  dry->bucket_count, so_far, mode, now_ns);
	if (ruling.kind == RULING_REFUSE)
		return VERDICT_RATE_LIMITED;
	return ruling.kind == RULING_NEEDS_BODY ? VERDICT_INVALID : VERDICT_ADMITTED;
}

/* What a service that is itself a dry run makes of a ruling. */
static struct ruling excused(const struct admit_case *prepared, struct ruling ruling)
{
	struct ruling admission = {.kind = RULING_ADMIT, .route = ruling.route};

	if (!prepared->dry.covers_service)
		return ruling;
	if (ruling.kind == RULING_REFUSE)
		admission.would_be = reply_descriptions[ruling.reply].verdict;
	else if (ruling.kind == RULING_NEEDS_BODY && prepared->dry.body_is_too_large)
		admission.would_be = VERDICT_INVALID;
	else
		return ruling;
	return admission;
}

static bool has_passed(struct ruling ruling)
{
	return ruling.kind == RULING_ADMIT && ruling.would_be == VERDICT_ADMITTED;
}

/* The pool's word is never dry: what is let through does go there. */
OUT_OF_LINE struct ruling dry_run_decide(struct judge *judge, struct admit_workspace *workspace,
					 const struct admit_case *prepared, enum admit_mode mode,
					 uint64_t now_ns)
{
	struct ruling ruling = prepared->ruling;

	if (ruling.kind != RULING_REFUSE) {
		if (prepared->dry.awaits_body && !prepared->dry.body_is_too_large)
			ruling.kind = RULING_NEEDS_BODY;
		ruling = budgets_check(judge, prepared, ruling, now_ns);
	}
	ruling = excused(prepared, ruling);
	if (ruling.kind == RULING_ADMIT)
		ruling = budgets_ask_pool(judge, workspace, prepared, ruling, mode, now_ns);
	if (has_passed(ruling) && may_spend(ruling, mode))
		ruling = excused(prepared,
				 budgets_spend(judge, workspace, prepared, ruling, now_ns));
	if (has_passed(ruling))
		ruling.would_be = ask_dry_limits(judge, workspace, prepared,
						 ruling.must_wait ? ADMIT_CHECK : mode, now_ns);
	return ruling;
}
