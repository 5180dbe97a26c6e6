# Every key but tls, none at its default. Größe is here for the encodings.
listen: 0.0.0.0:9080
public_url: https://esb.example.com/gateway/
trusted_proxies: [127.0.0.1, 10.1.2.3/8, "::1", "::ffff:192.0.2.1"]
data_dir: state
database: postgres://soapgate@localhost/soapgate
admin:
  listen: 127.0.0.1:9081
  token: s3cret
callbacks:
  allow: ["https://*.dealer.example/soap/", "http://127.0.0.1:*/"]
  concurrency: 4
  retry: {max: 3, interval: 2s, max_interval: 10s, timeout: 5s, faults: []}
limits:
  max_message_size: 10 MB
  max_depth: 100
  read_timeout: 10s
retention: {duplicates: 30d, history: 1d12h}
log: {level: debug, format: json}

routes:
  - name: orders
    path: /orders
    match:
      action: urn:example:orders/*
      to: urn:example:plant-7
      xpath: /o:Place/o:Größe = 'XL'   # a comment
      namespaces: {o: "urn:example:orders"}
    wsdl: contracts/orders.wsdl
    exchange: one-way
    sender_fault_status: 500
    assurance: exactly-once
    message_id: {xpath: /o:Place/o:Number, namespaces: {o: "urn:example:orders"}}
    reply_wait: 5s
    on_timeout: keep
    forward_headers: [x-request-id]
    ordered: true
    ttl: 24h
    max_backlog: 5_000
    retry:
      max: 0
      interval: 500ms
      max_interval: 2m
      timeout: 20s
      faults: [wsa:EndpointUnavailable, Server.Busy]
    on_failure: dead-letter
    reliable_messaging:
      required: true
      version: 1.0
      window: 0
      max_idle: 10m
      max_sequences: 50
      max_held_per_sequence: 1MiB
      max_held_per_partner: 1.5GiB
    target:
      url: http://127.0.0.1:9000/orders
      to: urn:example:erp
      concurrency: 2
      soap: 1.2
      addressing: 2004/08
      reliable_messaging: 1.0

  - name: rest
    path: /orders
    target: http://127.0.0.1:9000/rest
