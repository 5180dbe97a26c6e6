listen: 0.0.0.0:8081
routes:
  - name: a
    path: /a
    match: {action: "urn:a/*"}
    assurance: exactly-once
    wsdl: a.wsdl
    reliable_messaging: {window: 8}
    retry: {interval: 2m, max_interval: 1m}
    message_id: {xpath: /a, http_header: X-Id}
    target: {url: "http://127.0.0.1:9000/", reliable_messaging: 1.1, addressing: 2004/08}
  - name: a
    path: /a
    match: {action: "urn:a/place"}
    assurance: exactly-once
    wsdl: b.wsdl
    reliable_messaging: {window: 9}
    target: {url: "http://127.0.0.1:9000/", reliable_messaging: 1.0, addressing: none}
  - name: all
    path: /b
    assurance: exactly-once
    reliable_messaging: {max_held_per_sequence: 2MiB, max_held_per_partner: 1MiB}
    target: http://127.0.0.1:9000/
  - name: some
    path: /b
    match: {to: "urn:b"}
    target: http://127.0.0.1:9000/
