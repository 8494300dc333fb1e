admit_fixture = declare_dependency(
	link_with: static_library('admit_fixture', 'fixture.c', 'shop.c',
		dependencies: [test_base, admit, config]),
	dependencies: [test_base, admit, config])

foreach name : ['bans', 'explain', 'limits', 'lists', 'lottery', 'require', 'routes', 'rule_config',
	'schedule', 'sieve', 'stock', 'tokens', 'users']
	test('admit/' + name,
		executable('test_' + name, 'test_' + name + '.c', dependencies: admit_fixture))
endforeach

test('admit/shop_tables',
	executable('test_shop_tables', 'test_shop_tables.c', dependencies: admit_fixture),
	suite: 'threads')

test('admit/threads',
	executable('test_threads', 'test_threads.c', dependencies: admit_fixture,
		link_args: '-Wl,--wrap=sched_yield'),
	suite: 'threads', timeout: 240)
