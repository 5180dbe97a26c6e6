# Forward every call while the caller waits, and serve the WSDL under the
# gateway's address. The service gets SOAP 1.1 without addressing headers,
# whatever its callers speak.
listen: 127.0.0.1:8080
admin:
  listen: 127.0.0.1:8081

routes:
  - name: orders
    path: /orders
    wsdl: http://127.0.0.1:9000/orders?wsdl
    target:
      url: http://127.0.0.1:9000/orders
      soap: "1.1"
      addressing: none
