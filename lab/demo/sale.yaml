# The rules of the demo's sale. The lab adds the port, the pool and the control socket.
control:
  metrics: "127.0.0.1:9470"
  verdict_log: {file: verdicts.jsonl}
redis:
  url: "redis://127.0.0.1:6379/0"
blacklist:
  entries: [198.19.112.0/20]
services:
  - name: shop
    listen: ["198.18.0.1:80"]
    pool: shop
    user: cookie:uid
    routes:
      - name: buy
        path: "/buy/{item}"
        methods: [POST]
        item_format: integer
        limits:
          - {per: user, rate: 1/5s, burst: 1}
          - {per: ip, rate: 1/5s, burst: 2}     # bots invent user names, but have few addresses
          - {per: item, rate: 25/s, burst: 10}  # what the shop can take
