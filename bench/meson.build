generator_arguments = compiler.get_supported_arguments('-mprfchw')
generator = declare_dependency(include_directories: '.', compile_args: generator_arguments,
	dependencies: dataplane_base,
	link_with: static_library('generator', 'load/crowd.c', 'load/lockstep.c', 'load/memif.c',
		'load/proxied.c', 'load/segment.c', 'load/works.c',
		c_args: generator_arguments, dependencies: dataplane_base))
af_xdp = [dependency('libxdp'), dependency('libbpf')]

executable('rushgate-load', 'load/main.c', 'load/lossy.c', 'load/veth.c',
	dependencies: [generator, af_xdp], install: true)
executable('rushgate-responder', 'responder.c', 'load/veth.c',
	dependencies: [generator, af_xdp], install: true)
executable('rushgate-engine', 'engine/main.c', 'engine/rig.c',
	dependencies: [generator, config, engine, threads], install: true)
executable('rushgate-bounce', 'bounce.c', dependencies: [ports, dpdk], install: true)
subdir('xdp_timer')
