net_sources = files(
	'arp.c', 'checksum.c', 'icmp.c', 'ndp.c', 'network.c', 'packet.c', 'resolver.c',
	'segment.c', 'spent.c', 'to_host.c')
