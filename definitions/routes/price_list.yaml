name: Price list to the sales team
direction: export
object: price_list
connection: share
erp:
  connection: erp_db
  function: prices:price_list
companies: north
format: {type: csv, delimiter: ";"}
deliver: {folder: prices, file: "Prices_{company}.csv"}
triggers:
  - schedule: "*/5 * * * *"
expect: {every: 30m}
