"""Every bound of the receiver."""

from dataclasses import dataclass

_MIB = 1024 * 1024


@dataclass(frozen=True)
class Limits:
    """Times are in seconds, and sizes in bytes."""

    #: A run with no new span for this long is stored as unknown, and a trace's waiting spans lose their content.
    run_timeout: float = 1800
    #: How long the ids of spans are kept after that, to know a resent span and to place a late one.
    id_lifetime: float = 7 * 24 * 3600
    #: How often timeouts and deleted runs are looked for.
    sweep_interval: float = 2

    #: One request, after decompression.
    request_size: int = 64 * _MIB
    request_spans: int = 100_000
    #: Its fields at every depth. An attribute is four.
    request_parts: int = 1_500_000
    #: All the requests that are under way.
    size_in_flight: int = 128 * _MIB
    #: How long a body may take to arrive.
    upload_time: float = 60
    #: How long a request waits for the store. Exporters give up after ten seconds, so this leaves time for a retry.
    store_time: float = 5

    #: The waiting spans of one OpenTelemetry trace that have their content.
    trace_size: int = 32 * _MIB
    trace_spans: int = 5000
    #: The ids that are kept for one trace, and the traces that they are kept for.
    trace_ids: int = 50_000
    closed_traces: int = 100_000
    #: The long traces that are also kept in memory, so that the next batch need not read them from the file.
    size_in_memory: int = 128 * _MIB
    #: The whole file of waiting spans.
    file_size: int = 1024 * _MIB
