/* Makes the compiled gate part of the program that loads it. */
	.section .rodata
	.globl gate_object, gate_object_end
	.balign 8
gate_object:
	.incbin GATE_OBJECT
gate_object_end:

	.section .note.GNU-stack, "", @progbits
