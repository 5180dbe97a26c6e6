<?xml version="1.0" encoding="UTF-8"?>
<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/" xmlns:wsa="http://www.w3.org/2005/08/addressing">
  <s:Header>
    <wsa:Action>urn:example:orders/PlaceOrder</wsa:Action>
    <wsa:MessageID>urn:example:order:1001</wsa:MessageID>
    <wsa:To>urn:example:plant:zurich</wsa:To>
  </s:Header>
  <s:Body>
    <PlaceOrder xmlns="urn:example:orders">
      <Item>widget</Item>
      <Quantity>3</Quantity>
    </PlaceOrder>
  </s:Body>
</s:Envelope>
