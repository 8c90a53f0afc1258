"""Arrow batches to bytes, a module for each format."""

from integration_hub.mapping.writers.bisection import InvalidRow
from integration_hub.mapping.writers.writer import Writer, Written

__all__ = ["InvalidRow", "Writer", "Written"]
