# A sale on a box with an outside and an inside NIC. docs/configuration.md explains every key.
dataplane:
  lcores: [2, 3]

ports:
  - driver: dpdk
    device: "0000:3b:00.0"
    addresses: [198.18.0.1/24, "2001:db8::1/64"]
    gateways: [198.18.0.2, "fe80::1"]
  - driver: dpdk
    device: "0000:3b:00.1"
    addresses: [198.18.1.1/24]
    vlan: 20

control:
  socket: /run/rushgate/control.sock
  state_dir: /var/lib/rushgate
  metrics: "127.0.0.1:9470"

redis:
  url: "redis://127.0.0.1:6379/0"

blacklist:
  files: [blacklist.txt]
  action: drop

allowlist:
  entries: [198.19.200.0/24]  # the office

pools:
  - name: orders
    servers: ["198.18.1.10:8080", "198.18.1.11:8080"]
  - name: pages
    servers: ["198.18.1.20:8080"]

services:
  - name: shop
    listen: ["198.18.0.1:80", "[2001:db8::1]:80"]
    pool: pages
    user: cookie:uid
    trusted_proxies: [198.19.0.0/24]  # the CDN
    limits:
      - {per: ip, rate: 200/s}
    routes:
      - name: buy
        path: /buy
        methods: [POST]
        hosts: [shop.example]
        item: ["query:sku", "json:sku"]
        item_format: integer
        pool: orders
        limits:
          - {per: [user, item], rate: 1/5s, burst: 1}
          - {per: item, rate: 500/s}
      - name: page
        path: "/sale/{item}"
        sold_out: ignore
      - name: static
        path: "/static/*"

responses:
  sold_out:
    status: 410
    body: '{"error":"sold_out","message":"All gone. Thank you for trying."}'

timeouts:
  backend: 10s
