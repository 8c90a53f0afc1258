"""Random sequences of arrivals, mapping edits, operators' actions, edits in the ERP and kills.

For a long run: python -m integration_hub_tests.flows.imports.sequences FIRST_SEED COUNT
"""
