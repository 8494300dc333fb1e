foreach name : ['answers', 'config', 'config_errors', 'list', 'observe', 'list_files', 'reload', 'text',
	'redis_keys']
	test('controlplane/' + name,
		executable('test_' + name, 'test_' + name + '.c',
			dependencies: [test_base, controlplane]))
endforeach

test('controlplane/state', executable('test_state', 'test_state.c',
	c_args: '-DSAMPLES="@0@"'.format(meson.current_source_dir() / 'state_version_1'),
	dependencies: [test_base, controlplane]), suite: 'threads', timeout: 120)

test('controlplane/log_writer', executable('test_log_writer', 'test_log_writer.c',
	dependencies: [test_base, controlplane]), suite: 'threads')
