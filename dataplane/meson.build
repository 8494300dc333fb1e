# Everything below port/ and the program itself is free of DPDK, so tests and fuzzers link it alone.
dataplane_base = declare_dependency(include_directories: '.', dependencies: common)

subdir('http')
subdir('admit')
subdir('engine')
subdir('port')
