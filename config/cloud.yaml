# A cloud machine with one interface and one address, which SSH goes on using. Rushgate takes only
# port 80 and the source ports below. See docs/xdp.md.
dataplane:
  source_ports: 61000-65535     # above those that Linux gives to the host's own connections

ports:
  - driver: xdp
    device: eth0
    addresses: [198.18.0.5/24]  # as `ip address` shows it, not the provider's public one
    gateways: [198.18.0.1]      # as `ip route` shows it

pools:
  - name: shop
    servers: ["198.18.0.10:8080"]   # on another machine: Rushgate reaches only the wire

services:
  - name: shop
    listen: "198.18.0.5:80"
    pool: shop
    routes:
      - name: buy
        path: "/buy/{item}"
        limits: {per: ip, rate: 5/s}
