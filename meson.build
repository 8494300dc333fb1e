project('rushgate', 'c',
	version: '0.1.0',
	meson_version: '>= 1.0',
	default_options: ['c_std=gnu11', 'warning_level=2', 'werror=true', 'buildtype=release',
		'debug=true'])

compiler = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-DRUSHGATE_VERSION="@0@"'.format(meson.project_version()),
	'-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', language: 'c')

threads = dependency('threads')

subdir('common')
subdir('bpf')
subdir('dataplane')
subdir('controlplane')
if get_option('bench')
	subdir('bench')
endif
if get_option('tests')
	subdir('tests')
endif
