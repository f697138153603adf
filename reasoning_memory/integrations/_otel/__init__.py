"""The inside of `ReasoningSpanProcessor`: it holds ended spans until their run is ready to be stored.
It may import the OpenTelemetry SDK, `_ingest` and the layers below it.
"""
