"""The records, the errors and the protocol, with the checks and JSON values that they are made of.
It imports nothing else of ours.
"""
