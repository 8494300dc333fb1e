admit_needs = [dataplane_base, http, pool, dependency('libcrypto')]
admit_library = static_library('admit',
	'admission.c', 'admit.c', 'buckets.c', 'dry_run.c', 'explain.c', 'keyring.c',
	'key_set.c', 'keys.c', 'level_table.c', 'limiter.c', 'lists.c', 'pattern.c',
	'explain_answers.c', 'own_answer.c', 'prefix_set.c', 'router.c', 'sieve.c',
	'bans.c', 'budgets.c', 'explain_rules.c', 'hearing.c', 'ledger.c', 'parameter.c',
	'rulebook.c', 'rules.c', 'token.c', 'user.c', 'validate_rules.c',
	'fleet.c', 'leases.c', 'purses.c',
	dependencies: admit_needs)
admit = declare_dependency(link_with: admit_library, dependencies: admit_needs)
