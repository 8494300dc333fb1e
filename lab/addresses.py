"""Who is where. All of it lies in the ranges set aside for benchmarks and documentation."""

from ipaddress import ip_network

GATEWAY, GATEWAY6 = "198.18.0.1", "2001:db8::1"
ROUTER, ROUTER6 = "198.18.0.2", "2001:db8::2"
CLIENT, CLIENT6 = "198.18.0.100", "2001:db8::100"
BACKENDS = ("198.18.0.10", "198.18.0.11", "198.18.0.12")
BACKENDS6 = ("2001:db8::10", "2001:db8::11", "2001:db8::12")
BACKEND_PORT = 8080

# The second bridge of a lab with two ports.
GATEWAY_INSIDE, GATEWAY_INSIDE6 = "198.18.1.1", "2001:db8:1::1"
INSIDE_BACKENDS = ("198.18.1.10", "198.18.1.11", "198.18.1.12")
INSIDE_BACKENDS6 = ("2001:db8:1::10", "2001:db8:1::11", "2001:db8:1::12")

# Beyond the router.
ROUTER_FAR, ROUTER_FAR6 = "198.19.128.1", "2001:db8:2::1"
REMOTE, REMOTE6 = "198.19.128.100", "2001:db8:2::100"

# The client host may speak from any of these.
CROWD, CROWD6 = "198.19.0.0/17", "2001:db8:100::/48"


def crowd(number: int) -> str:
    """One of 32,000 client addresses."""
    return str(ip_network(CROWD)[number + 1])


def crowd6(number: int, interface: int = 1) -> str:
    """An address in one of 65,536 client /64s."""
    return str(ip_network(CROWD6)[(number << 64) + interface])


def is_ipv6(address: str) -> bool:
    return ":" in address


def on_link(address: str) -> str:
    """With the prefix length of the lab's links."""
    return f"{address}/{64 if is_ipv6(address) else 24}"


def endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if is_ipv6(address) else f"{address}:{port}"
