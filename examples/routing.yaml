# Four routes on one path. The first whose `match` holds is taken.
listen: 127.0.0.1:8080
admin:
  listen: 127.0.0.1:8081

routes:
  - name: zurich
    path: /orders
    wsdl: http://127.0.0.1:9000/orders?wsdl
    match: {to: "urn:example:plant:zurich"}
    assurance: exactly-once
    target: http://127.0.0.1:9000/orders

  # A large order is never sent twice: in doubt, it becomes a dead letter.
  - name: large-orders
    path: /orders
    match:
      xpath: /o:PlaceOrder/o:Quantity >= 100
      namespaces: {o: "urn:example:orders"}
    assurance: at-most-once
    target: http://127.0.0.1:9000/orders

  - name: orders
    path: /orders
    match: {action: "urn:example:orders/PlaceOrder"}
    assurance: at-least-once
    target: http://127.0.0.1:9000/orders

  - name: the-rest
    path: /orders
    target: http://127.0.0.1:9000/orders
