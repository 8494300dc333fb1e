cmocka = dependency('cmocka')
test_base = declare_dependency(include_directories: '.', dependencies: [cmocka, threads])

subdir('unit/common')
subdir('unit/controlplane')
subdir('unit/http')
subdir('unit/admit')
subdir('unit/dataplane')
subdir('unit/engine')
subdir('simulator')
subdir('differential')
if get_option('fuzzers')
	subdir('fuzz')
endif
