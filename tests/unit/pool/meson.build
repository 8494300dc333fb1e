pool_fixture = declare_dependency(sources: files('fixture.c'),
	dependencies: [test_base, pool, config, dependency('threads')])

foreach name : ['balance', 'breaker', 'config', 'questions']
	test('pool/' + name,
		executable('test_pool_' + name, 'test_@0@.c'.format(name), dependencies: pool_fixture))
endforeach
test('pool/threads', executable('test_pool_threads', 'test_threads.c', dependencies: pool_fixture),
	suite: 'threads', timeout: 240)
