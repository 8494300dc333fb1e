admit_fixture = declare_dependency(
	link_with: static_library('admit_fixture', 'fixture.c',
		dependencies: [test_base, admit, config]),
	dependencies: [test_base, admit, config])

foreach name : ['explain', 'limits', 'lists', 'routes', 'sieve']
	test('admit/' + name,
		executable('test_' + name, 'test_' + name + '.c', dependencies: admit_fixture))
endforeach

test('admit/threads',
	executable('test_threads', 'test_threads.c', dependencies: admit_fixture,
		link_args: '-Wl,--wrap=sched_yield'),
	suite: 'threads', timeout: 240)
