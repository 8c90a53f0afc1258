"""The store's tables as they are today. A change here needs a migration; a test compares the two."""

from integration_hub.storage.store.schema import console, exports, imports, operations
from integration_hub.storage.store.schema.base import locks, metadata

__all__ = ["console", "exports", "imports", "locks", "metadata", "operations"]
