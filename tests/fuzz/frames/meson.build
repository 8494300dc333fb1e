executable('fuzz-frames', 'recycle.c', 'script.c', 'steps.c', 'target.c', 'watch.c',
	dependencies: [libfuzzer, harness],
	link_args: ['-Wl,--wrap=table_allocate', '-Wl,--wrap=table_free'])
