libxdp = dependency('libxdp', version: '>= 1.3', include_type: 'system')

xdp_library = static_library('xdp',
	'attachment.c', 'clashes.c', 'gate.c', 'host.c', 'kernel_lists.c', 'pump.c', 'queue.c',
	'survey.c', 'xdp.c', embedded_gate,
	dependencies: [admit, ports, libbpf, libxdp])
xdp = declare_dependency(link_with: xdp_library, dependencies: [admit, ports, libbpf, libxdp])
