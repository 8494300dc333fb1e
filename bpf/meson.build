libbpf = dependency('libbpf', version: '>= 1.0', include_type: 'system')
clang = find_program('clang')

# Debian keeps <asm/types.h> where clang does not look when it compiles for BPF.
multiarch = run_command(compiler.cmd_array(), '-print-multiarch', check: false).stdout().strip()

compile_bpf = [clang, '-target', 'bpf', '-mcpu=v2', '-ffreestanding', '-O2', '-g',
	'-fno-strict-aliasing', '-Wall', '-Wextra', '-Werror',
	'-I', meson.project_source_root(), '-idirafter', '/usr/include' / multiarch,
	'-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@']
embed_source = files('embed.S')
embed_object = [compiler.cmd_array(), '-DOBJECT="@INPUT1@"', '-c', '@INPUT0@', '-o', '@OUTPUT@']

gate_object = custom_target(input: 'gate.c', output: 'gate.bpf', depfile: 'gate.d',
	command: compile_bpf)
embedded_gate = custom_target(input: [embed_source, gate_object], output: 'gate.o',
	command: embed_object + '-DSYMBOL=gate_object')
