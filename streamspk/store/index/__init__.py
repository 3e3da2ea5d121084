"""The index's tables, which the scripts in schema/ explain. Writers hold the transaction.

Names are read through `State.index()`, which first brings them up to date.
"""
