harness_library = static_library('harness', 'box.c', 'check.c', 'network.c', 'packet.c',
	'peer.c', 'scene.c',
	dependencies: [test_base, engine, config])
harness = declare_dependency(link_with: harness_library, dependencies: [test_base, engine, config])
