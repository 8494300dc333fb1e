tcp_sources = files(
	'buffer.c', 'congestion.c', 'input.c', 'output.c', 'ranges.c', 'receive.c', 'recovery.c',
	'rtt.c', 'stack.c', 'stream.c', 'timer.c', 'transmit.c', 'user.c')
