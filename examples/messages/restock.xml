<Restock xmlns="urn:example:orders">
  <Item>widget</Item>
  <Quantity>1000</Quantity>
</Restock>
