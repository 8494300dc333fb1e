pool_needs = [dataplane_base, compiler.find_library('m')]
pool_library = static_library('pool',
	'balance.c', 'hot.c', 'places.c', 'pools.c', 'question.c', 'servers.c', 'validate.c',
	dependencies: pool_needs)
pool = declare_dependency(link_with: pool_library, dependencies: pool_needs)
