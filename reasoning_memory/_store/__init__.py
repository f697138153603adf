"""`Store` and its blocking face, `connect`, merging a run with what is stored, and migration.
It may import `_recall` and the layers below it.
"""
