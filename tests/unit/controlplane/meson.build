foreach name : ['config', 'config_errors', 'list', 'list_files', 'text']
	test('controlplane/' + name,
		executable('test_' + name, 'test_' + name + '.c',
			dependencies: [test_base, controlplane]))
endforeach
