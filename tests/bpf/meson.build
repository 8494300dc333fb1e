# These need root, so they are not meson tests: tests/system/test_xdp_program.py runs them.
rig = static_library('rig', 'rig.c', dependencies: [harness, xdp])

bpf_tests = []
foreach name : ['lists', 'sorting', 'syns']
	bpf_tests += executable('test_' + name, 'test_@0@.c'.format(name), link_with: rig,
		dependencies: [harness, xdp])
endforeach
alias_target('bpf-tests', bpf_tests)
