client_certificate_header: X-Client-Cert
identity: {certificate: gateway.crt, key: gateway.key}
partners:
  - {name: dealer, password: "${SOAPGATE_TEST_UNSET}"}
notification: {}
jms: []
routes:
  - name: a
    path: /a
    match: {type: "urn:a", properties: {region: EU}}
    security: {}
    broadcast_topic: "{urn:a}all"
    target: {topic: "{urn:a}new"}
  - name: b
    path: /a
    target:
      url: http://127.0.0.1:9000/
      jms: {}
      sign: true
      verify: {}
      encrypt: {}
      credentials: {}
      tls: {}
