"""Daily operations: the state of the hub, alerts and retention."""
