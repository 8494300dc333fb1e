feeder_object = custom_target(input: 'feeder.c', output: 'feeder.bpf', depfile: 'feeder.d',
	command: compile_bpf)
embedded_feeder = custom_target(input: [embed_source, feeder_object], output: 'feeder.o',
	command: embed_object + '-DSYMBOL=feeder_object')

executable('rushgate-xdp-timer', 'main.c', embedded_feeder,
	dependencies: [generator, config, xdp], install: true)
