executable('rushgate-load', 'load/main.c', 'load/memif.c', 'load/play.c', 'load/segment.c',
	c_args: compiler.get_supported_arguments('-mprfchw'),
	dependencies: dataplane_base, install: true)
executable('rushgate-bounce', 'bounce.c', dependencies: [ports, dpdk], install: true)
