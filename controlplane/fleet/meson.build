round_script = custom_target(input: [embed_source, 'round.lua'], output: 'round_script.o',
	command: embed_object + '-DSYMBOL=round_script')
fleet_sources = [files('fleet.c', 'leaving.c', 'round.c'), round_script]
