/* Makes the file OBJECT part of the program that loads it, from SYMBOL to SYMBOL_end. */
#define JOINED(a, b) a##b
#define END_OF(symbol) JOINED(symbol, _end)

	.section .rodata
	.globl SYMBOL, END_OF(SYMBOL)
	.balign 8
SYMBOL:
	.incbin OBJECT
END_OF(SYMBOL):

	.section .note.GNU-stack, "", @progbits
