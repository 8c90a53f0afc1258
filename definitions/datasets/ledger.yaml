name: General ledger entries
connection: bc
entity: generalLedgerEntries
key: [id]
business_key: [entryNumber]
modified: lastModifiedDateTime
deletes: compare
schedules: {incremental: "1-59/5 * * * *", full: "0 3 * * 0"}
expect: {every: 30m} # For each company.
