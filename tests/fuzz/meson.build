# tests/fuzz/run configures the build, so that the code under test is instrumented too.
libfuzzer = declare_dependency(link_args: '-fsanitize=fuzzer', include_directories: '..')

foreach name : ['fields', 'proxy', 'request', 'response']
	executable('fuzz-' + name, name / 'target.c',
		dependencies: [libfuzzer, http_properties, dependency('jansson')])
endforeach
executable('fuzz-tls', 'tls/target.c', '../unit/engine/secure.c', link_with: story,
	dependencies: [libfuzzer, harness])
subdir('frames')
