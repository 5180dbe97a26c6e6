<PlaceOrder xmlns="urn:example:orders">
  <Item>widget</Item>
  <Quantity>500</Quantity>
</PlaceOrder>
