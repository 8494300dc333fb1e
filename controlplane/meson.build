subdir('config')
subdir('doctor')
subdir('fleet')
subdir('redis')

controlplane_needs = [config, compiler.find_library('m'), systemd,
	dependency('hiredis'), dependency('threads'), dependency('jansson'),
	dependency('threads'), dependency('zlib'),
	dependency('libevent_core'), dependency('libevent_extra')]
controlplane_library = static_library('controlplane',
	'bans.c', 'controlplane.c', 'edits.c', 'feeder.c', 'link.c',
	'reports.c', 'server.c', 'sockets.c', 'stats.c',
	'supervisor.c', 'system.c', 'text.c',
	'reload/parcel.c', 'reload/reloader.c', 'reload/source.c', 'reload/word.c',
	'privileges.c', 'state/directory.c', 'state/format.c', 'state/saver.c', 'state/state.c',
	'lists/list.c', 'lists/overlaps.c', 'lists/table.c',
	'metrics/exposition.c', 'metrics/families.c', 'metrics/listener.c', 'metrics/metrics.c',
	'pools/commands.c', 'pools/orders.c', 'pools/orders_file.c', 'pools/report.c',
	'observe/capture.c', 'observe/explain.c', 'observe/samples.c', 'observe/sketch.c',
	'observe/log_file.c', 'observe/log_writer.c', 'observe/verdict_log.c',
	fleet_sources,
	redis_sources,
	dependencies: controlplane_needs, implicit_include_directories: false)
controlplane = declare_dependency(link_with: controlplane_library,
	dependencies: controlplane_needs)

rushgate = executable('rushgate',
	'cli/arguments.c', 'cli/client.c', 'cli/commands.c', 'cli/completion.c', 'cli/help.c',
	'cli/main.c', 'cli/manual.c', 'cli/print.c', 'cli/print_fleet.c', 'cli/run.c',
	'cli/doctor.c', doctor_sources,
	'cli/capture.c', 'cli/explain.c', 'cli/pcapng.c', 'cli/repeat.c', 'cli/top.c',
	'cli/pools.c',
	'cli/top_screen.c', 'cli/top_view.c',
	'cli/replay.c', 'cli/replay_report.c', 'cli/replay_state.c', 'cli/users.c',
	dependencies: controlplane, implicit_include_directories: false, install: true)

custom_target('manual', output: 'rushgate.1', command: [rushgate, 'manual'], capture: true,
	install: true, install_dir: get_option('mandir') / 'man1')
custom_target('completion', output: 'rushgate.bash', command: [rushgate, 'completion'],
	capture: true, install: true,
	install_dir: get_option('datadir') / 'bash-completion' / 'completions')
