config_needs = [common, dependency('jansson'), dependency('yaml-0.1')]
config_needs += dependency('openssl')
config_library = static_library('config', 'certificates.c', 'pem.c', 'tls.c',
	'pools.c',
	'address_lists.c', 'config.c', 'document.c', 'fixed.c', 'limits.c', 'machine.c', 'path_pattern.c',
	'identity.c', 'reader.c', 'redis_url.c', 'replies.c', 'routes.c', 'services.c', 'syntax.c', 'values.c',
	'key_template.c', 'redis_section.c',
	'cache.c', 'cors.c', 'friends.c', 'list_line.c',
	'calendar.c', 'odds.c', 'open.c', 'requirements.c', 'secrets.c', 'tokens.c', 'zones.c',
	'scope.c', 'tap.c',
	dependencies: config_needs)
config = declare_dependency(link_with: config_library, dependencies: config_needs)
