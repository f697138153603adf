"""The OTLP/HTTP receiver: `endpoint` takes requests, `recorder` stores their runs, `span_file` keeps waiting spans.
It may import what `_server` may. Only `endpoint`, `wire` and `counting` need the `server` extra.
"""
