yaml = dependency('yaml-0.1')
config_library = static_library('config',
	'address_lists.c', 'config.c', 'document.c', 'limits.c', 'machine.c', 'path_pattern.c',
	'reader.c', 'redis_url.c', 'replies.c', 'routes.c', 'services.c', 'syntax.c', 'values.c',
	dependencies: [common, yaml])
config = declare_dependency(link_with: config_library, dependencies: [common, yaml])
