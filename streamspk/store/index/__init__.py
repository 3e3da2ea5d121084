"""The index's tables, which schema/index.sql explains. Writers hold the transaction.

Names are read through `State.index()`, which first brings them up to date.
"""
