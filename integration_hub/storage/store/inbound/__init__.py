"""What the store records about imported documents: claims, the ledger and operators' decisions."""
