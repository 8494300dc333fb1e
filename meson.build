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
systemd = dependency('libsystemd')

subdir('common')
subdir('bpf')
subdir('dataplane')
subdir('controlplane')
subdir('config/systemd')
install_data('scripts/irq-and-hugepages.sh', rename: 'rushgate-prepare',
	install_dir: get_option('bindir'), install_mode: 'rwxr-xr-x')
install_subdir('config', strip_directory: true, exclude_directories: 'systemd',
	install_dir: get_option('datadir') / 'doc' / 'rushgate' / 'examples')
if get_option('bench')
	subdir('bench')
endif
if get_option('tests')
	subdir('tests')
endif
