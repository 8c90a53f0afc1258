# The rules that all sales orders share, whatever format they came in.
format: staged
fields:
  externalDocumentNumber: {from: reference, transform: upper, max_length: 35}
  customerNumber: customer
children:
  lines:
    each: lines
    required: true
    checks: [quantity > 0]
    fields:
      lineType: {value: Item}
      lineObjectNumber: item
      quantity: {from: quantity, type: decimal}
