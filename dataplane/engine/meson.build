engine_needs = [dataplane_base, http, admit, compiler.find_library('m')]
engine_needs += dependency('openssl')
engine_library = static_library('engine', tls_sources,
	'announce.c', 'deliver.c', 'engine.c', 'reload.c', 'screen.c', 'sort.c',
	net_sources, observe_sources, door_sources, tcp_sources, proxy_sources,
	dependencies: engine_needs)
engine = declare_dependency(link_with: engine_library, dependencies: engine_needs)
