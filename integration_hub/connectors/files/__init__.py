"""Connections that hold files, behind one interface."""

from integration_hub.connectors.files.base import FileConnector, FileInfo, RenameRejectedError

__all__ = ["FileConnector", "FileInfo", "RenameRejectedError"]
