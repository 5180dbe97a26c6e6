# Store each message before answering, and deliver it once and in order. The
# callers need no WS-Addressing: an HTTP header holds each message's id.
listen: 127.0.0.1:8080
admin:
  listen: 127.0.0.1:8081

routes:
  - name: orders
    path: /orders
    wsdl: http://127.0.0.1:9000/orders?wsdl
    assurance: exactly-once
    message_id: {http_header: X-Request-Id}
    ordered: true
    ttl: 24h
    retry: {interval: 1s, max_interval: 30s}
    target: http://127.0.0.1:9000/orders
