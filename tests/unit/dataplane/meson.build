test('dataplane/steering',
	executable('test_steering', 'test_steering.c', dependencies: [test_base, ports]))
test('dataplane/validate',
	executable('test_validate', 'test_validate.c', '../../../dataplane/validate.c',
		dependencies: [test_base, admit, config]))
test('dataplane/symptoms',
	executable('test_symptoms', 'test_symptoms.c', '../../../dataplane/symptoms.c',
		dependencies: [test_base, dataplane_base]))
