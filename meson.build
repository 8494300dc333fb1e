project('rushgate', 'c',
	version: '0.1.0',
	meson_version: '>= 1.0',
	default_options: ['c_std=gnu11', 'warning_level=2', 'werror=true', 'buildtype=release',
		'debug=true', 'b_lto=true', 'b_lto_threads=2'])

compiler = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-DRUSHGATE_VERSION="@0@"'.format(meson.project_version()),
	'-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', language: 'c')

# DPDK's own baseline. AES instructions run only where hash_fastest_kind has found them.
machine = ['-march=nehalem', '-mtune=generic', '-maes']
add_project_arguments(machine, language: 'c')
add_project_link_arguments(machine, language: 'c')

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
