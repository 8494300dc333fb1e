admit_library = static_library('admit',
	'admit.c', 'buckets.c', 'dry_run.c', 'explain.c',
	'key_set.c', 'keys.c', 'limiter.c', 'lists.c', 'pattern.c',
	'prefix_set.c', 'router.c', 'sieve.c',
	dependencies: [dataplane_base, http])
admit = declare_dependency(link_with: admit_library, dependencies: [dataplane_base, http])
