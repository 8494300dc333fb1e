subdir('config')

controlplane_needs = [config, dependency('hiredis'), dependency('jansson'),
	dependency('libevent_core')]
controlplane_library = static_library('controlplane',
	'controlplane.c', 'edits.c', 'feeder.c', 'link.c', 'reports.c', 'server.c', 'sockets.c',
	'supervisor.c', 'system.c', 'text.c',
	'lists/list.c', 'lists/table.c',
	'redis/connection.c', 'redis/mirror.c', 'redis/sync.c',
	dependencies: controlplane_needs, implicit_include_directories: false)
controlplane = declare_dependency(link_with: controlplane_library,
	dependencies: controlplane_needs)

executable('rushgate', 'cli/client.c', 'cli/main.c', 'cli/print.c',
	dependencies: controlplane, implicit_include_directories: false, install: true)
