replay_needs = [engine, dependency('libpcap')]
replay_library = static_library('replay',
	'allocate.c', 'capture.c', 'changes.c', 'client.c', 'conversations.c', 'decode.c', 'framer.c',
	'pcapng.c', 'replay.c', 'shop.c', 'survey.c', 'till.c', 'wire.c',
	dependencies: replay_needs, implicit_include_directories: false)
replay = declare_dependency(link_with: replay_library, dependencies: replay_needs)

executable('rushgate-replay', 'main.c',
	dependencies: replay, implicit_include_directories: false, install: true)
