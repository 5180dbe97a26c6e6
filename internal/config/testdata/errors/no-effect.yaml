routes:
  - name: a
    path: /a
    ordered: true
    ttl: 1h
    max_backlog: 10
    on_timeout: keep
    on_failure: hold
    forward_headers: X-Request-Id
    reply_wait: 5s
    retry:
      timeout: 5s
      max: 3
      interval: 2s
      max_interval: 3s
      faults: Busy
    reliable_messaging: {}
    target: {url: "http://127.0.0.1:9000/", reliable_messaging: 1.1}
  - name: b
    path: /b
    match: {namespaces: {o: "urn:o"}}
    assurance: at-least-once
    message_id: {http_header: X-Id}
    on_failure: hold
    target: {url: "http://127.0.0.1:9000/", to: "urn:erp", addressing: none}
