test('fleet', executable('test_fleet', 'redis.c', 'test_fleet.c', 'world.c',
	c_args: '-DCOMMANDS="@0@"'.format(meson.current_source_dir() / 'commands.lua'),
	dependencies: [test_base, admit, controlplane,
		dependency('lua5.1', include_type: 'system')]), timeout: 600)

test('fleet/purses', executable('test_purses', 'test_purses.c', dependencies: admit_fixture),
	suite: 'threads', timeout: 120)
