# All but port/, xdp/ and the program itself is free of DPDK, so tests and fuzzers link it alone.
dataplane_base = declare_dependency(include_directories: '.', dependencies: common)

subdir('http')
subdir('pool')
subdir('admit')
subdir('net')
subdir('observe')
subdir('door')
subdir('tcp')
subdir('tls')
subdir('proxy')
subdir('engine')
subdir('port')
subdir('xdp')
subdir('replay')

executable('rushgate-dataplane', 'box.c', 'budget.c', 'control.c', 'main.c', 'observer.c',
	'inspect.c', 'symptoms.c', 'validate.c',
	dependencies: [admit, engine, ports, systemd, xdp], install: true)
