foreach name : ['address', 'hash', 'settings']
	test('common/' + name,
		executable('test_' + name, 'test_' + name + '.c', dependencies: [test_base, common]))
endforeach
