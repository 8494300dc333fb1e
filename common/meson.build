common_library = static_library('common',
	'pool_messages.c',
	'address.c', 'counters.c', 'hash.c', 'log.c', 'memory.c', 'policy.c', 'server_counters.c', 'settings.c', 'succession.c',
	'schedule.c',
	'replies.c', 'verdict.c',
	include_directories: '..')
common = declare_dependency(link_with: common_library, include_directories: '..')
