"""What is served to other programs: the viewer, the API, MCP and the OTLP receiver.
A `Tenant` has all four for one store, and the gate leads each token to its tenant.
It may import `otel`, `formats`, `_store` and the layers below them.
"""
