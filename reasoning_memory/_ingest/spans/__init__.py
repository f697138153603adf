"""Spans that come a batch at a time: `assembler` sorts them into runs, and `storing` writes the runs that changed.
The span processor and the receiver share it. It may import `formats` and the layers below.
"""
