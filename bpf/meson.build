libbpf = dependency('libbpf', version: '>= 1.0', include_type: 'system')
clang = find_program('clang')

# Debian keeps <asm/types.h> where clang does not look when it compiles for BPF.
multiarch = run_command(compiler.cmd_array(), '-print-multiarch', check: false).stdout().strip()

gate_object = custom_target(input: 'gate.c', output: 'gate.bpf', depfile: 'gate.d',
	command: [clang, '-target', 'bpf', '-mcpu=v2', '-ffreestanding', '-O2', '-g',
		'-fno-strict-aliasing', '-Wall', '-Wextra', '-Werror',
		'-I', meson.project_source_root(), '-idirafter', '/usr/include' / multiarch,
		'-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'])
embedded_gate = custom_target(input: ['embed.S', gate_object], output: 'gate.o',
	command: [compiler.cmd_array(), '-DGATE_OBJECT="@INPUT1@"', '-c', '@INPUT0@', '-o', '@OUTPUT@'])
