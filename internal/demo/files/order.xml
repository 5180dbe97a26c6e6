<PlaceOrder xmlns="urn:example:orders">
  <Item>widget</Item>
  <Quantity>2</Quantity>
</PlaceOrder>
