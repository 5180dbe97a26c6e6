<GetStock xmlns="urn:example:orders">
  <Item>widget</Item>
</GetStock>
