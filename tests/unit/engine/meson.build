story = static_library('story', 'story.c', dependencies: harness)

foreach name : ['bottleneck', 'checksum', 'closing', 'door', 'floods', 'frames', 'hoarding', 'link', 'observing', 'places', 'plain', 'receiving',
		'reload', 'reload_limits', 'replies', 'requests', 'secrets', 'sending', 'stopping', 'servers', 'pools', 'tables', 'work']
	test('engine ' + name, executable('test_' + name, 'test_@0@.c'.format(name),
		link_with: story, dependencies: harness), timeout: 600)
endforeach

foreach name : ['handshakes', 'orphans', 'queue', 'tls', 'tls_loss']
	test('engine ' + name, executable('test_' + name, 'test_@0@.c'.format(name), 'secure.c',
		link_with: story, dependencies: harness), timeout: 600)
endforeach

foreach name : ['cache', 'cors', 'users', 'wording']
	test('engine ' + name, executable('test_' + name, 'test_@0@.c'.format(name),
		link_with: story, dependencies: harness), timeout: 600)
endforeach
test('engine pages', executable('test_pages', 'test_pages.c',
	dependencies: [harness, dependency('threads')]), suite: 'threads', timeout: 240)

wraps = []
foreach name : ['malloc', 'calloc', 'realloc', 'aligned_alloc', 'posix_memalign', 'strdup',
		'clock_gettime', 'gettimeofday', 'time']
	wraps += '-Wl,--wrap=' + name
endforeach
test('engine isolation', executable('test_isolation', 'test_isolation.c', link_args: wraps,
	link_with: story, dependencies: harness), timeout: 600)
