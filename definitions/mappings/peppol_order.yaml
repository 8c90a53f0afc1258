format: xml
each: /Order
fields:
  reference: {from: ID, required: true}
  customer: {from: BuyerCustomerParty/Party/EndpointID, required: true}
  ordered: {from: IssueDate, type: date, required: true}
  currency: DocumentCurrencyCode
  line_total: {from: AnticipatedMonetaryTotal/LineExtensionAmount, type: decimal}
  payable: {from: AnticipatedMonetaryTotal/PayableAmount, type: decimal}
children:
  lines:
    each: OrderLine/LineItem
    required: true
    checks: [quantity > 0]
    fields:
      line: {from: ID, required: true}
      item: Item/SellersItemIdentification/ID
      name: Item/Name
      quantity: {from: Quantity, type: decimal, required: true}
      unit: Quantity/@unitCode
      amount: {from: LineExtensionAmount, type: decimal}
