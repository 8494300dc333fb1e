foreach name : ['decode', 'framer']
	test('replay/' + name,
		executable('test_replay_' + name, 'test_' + name + '.c',
			dependencies: [test_base, replay]))
endforeach
