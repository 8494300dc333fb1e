"""A sealed network of namespaces, shared by the system tests, the demo and the benchmark.

Nothing in it has a link to the machine's own network. Each box is a namespace, each line a veth:

    +-------------------+                                   +-----------------------+
    | client            |         +------------+            | gateway               |
    | 198.18.0.100      +---------+   switch   +------------+ 198.18.0.1 (Rushgate) |
    | 198.19.0.0/17     |         +--+------+--+            | 127.0.0.1 (Redis)     |
    +-------------------+            |      |               +-----------------------+
                                     |      |               +-----------------------+
    +-------------------+     +------+-----+|               | backend               |
    | remote            +-----+ router     |+---------------+ 198.18.0.10, .11, .12 |
    | 198.19.128.100    |     | 198.18.0.2 |                +-----------------------+
    +-------------------+     +------------+

`Lab(router=True)` adds the router and the remote host. With `Lab(two_ports=True)` the backend
moves to a second bridge, 198.18.1.0/24, which only the gateway's eth1 joins. Every address has an
IPv6 twin (see addresses.py). The gateway's kernel has no address on a link: whatever answers there
is Rushgate.

    with Lab() as lab:
        backend = Backend(lab)
        Gateway(lab, shop_config(lab, routes=[...])).start()
        reply = Connection.open(lab.client).ask(request("/buy"))

Leaving the `with` ends every process and removes every namespace and file.
"""
