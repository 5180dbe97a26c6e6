routes:
  - name: a
    path: /a
    assurance: at-least-once
    target: http://127.0.0.1:9000/
    forward_headers:
      - authorization
      - Proxy-Authorization
      - Cookie
      - Connection
      - TE
      - Content-Type
      - SOAPAction
      - Idempotency-Key
      - Soapgate-Partner
      - X-*
      - X-Request-Id
