dpdk = dependency('libdpdk', version: '>= 22.11', include_type: 'system')

# The benchmark's bounce loop opens its port with the same code, and needs no engine.
port_library = static_library('port',
	'crew.c', 'device.c', 'dpdk.c', 'eal.c', 'ferry.c', 'lcore.c', 'links.c', 'linux.c', 'mesh.c',
	'pool.c', 'port.c', 'steering.c', 'tap_device.c', 'worker.c',
	# ThreadSanitizer does not follow the fences in DPDK's headers: see buffers.h.
	c_args: compiler.get_supported_arguments('-Wno-tsan'),
	dependencies: [dataplane_base, dpdk, threads])
ports = declare_dependency(link_with: port_library, dependencies: [dataplane_base, dpdk, threads],
	compile_args: compiler.get_supported_arguments('-Wno-tsan'))
