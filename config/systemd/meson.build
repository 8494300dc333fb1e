foreach unit : ['rushgate.service', 'rushgate-prepare.service']
	configure_file(input: unit, output: unit, install_dir: 'lib/systemd/system',
		configuration: {'BINDIR': get_option('prefix') / get_option('bindir')})
endforeach
