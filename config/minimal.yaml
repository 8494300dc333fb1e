# The least that serves: one port, one backend, one limit. No Redis is needed.
ports:
  - device: "net_af_packet0,iface=eth1"
    addresses: [198.18.0.1/24]
    gateways: [198.18.0.2]

pools:
  - name: shop
    servers: ["198.18.0.10:8080"]

services:
  - name: shop
    listen: "198.18.0.1:80"
    pool: shop
    routes:
      - name: buy
        path: "/buy/{item}"
        limits: {per: ip, rate: 5/s}
