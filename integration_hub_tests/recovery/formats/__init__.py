"""A project as each format of the store and the lake left it, which every later version must open whole.

`STORE-LAKE.tar.xz` holds the files, and `STORE-LAKE.json` what was in them. Neither changes once released.
To write today's: python -m integration_hub_tests.recovery.formats
"""
