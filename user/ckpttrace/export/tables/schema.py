"""The tables of `query` and `export`. docs/reference.md says what each column means."""

_TYPES = {"text": "VARCHAR", "int": "BIGINT", "real": "DOUBLE", "flag": "BOOLEAN", "time": "TIMESTAMPTZ"}
_WHEN = "start:time elapsed_s:real"
_FILE = "path:text relation:text database:text"
_SENDER = "tid role:text call:text reason:text"

# A column with no type is a whole number. Every table begins with the name of its trace.
_COLUMNS = {
    "traces": "start:time seconds:real host:text kernel:text server_version:text data_directory:text "
    "events lost_events truncated:flag",
    "settings": "name:text value:text",
    "checkpoints": f"checkpoint {_WHEN} kind:text causes:text complete:flag buffers write_s:real sync_s:real "
    "total_s:real sync_files longest_sync_s:real lost_events write_calls sync_file_range_calls fsync_calls "
    "bios requests bytes merges inherited_bytes bytes_per_request:real sequential_share:real "
    "adjacent_request_share:real sweeps:real",
    "phases": f"checkpoint {_WHEN} duration_s:real phase:text",
    "calls": f"checkpoint {_WHEN} duration_s:real returned:flag tid role:text call:text owner:text {_FILE} "
    "file_offset bytes result buffer interface:text calls",
    "requests": f"request checkpoint checkpoint_bytes {_WHEN} queue_s:real duration_s:real completed:flag "
    f"device:text op:text sector bytes owner:text {_FILE} {_SENDER} bios merges splits requeues sync:flag "
    "meta:flag fua:flag preflush:flag failed:flag",
    "extents": f"request {_WHEN} device:text sector bytes {_FILE} file_offset {_SENDER}",
    "writeback": f"{_WHEN} duration_s:real kind:text tid role:text reason:text bytes",
    "memory": f"{_WHEN} dirty_bytes writeback_bytes dirty_threshold_bytes background_threshold_bytes",
    "activity": f"{_WHEN} clients:real active:real waiting:real wal_lsn completed_xid",
    "waits": f"{_WHEN} state:text wait_type:text wait_event:text backends:real",
    "process_waits": f"{_WHEN} duration_s:real pid role:text application:text user_name:text database:text "
    "status:text wait_type:text wait_event:text held:flag query_id blocker relation:text "
    "kernel:text stack:text",
    "incidents": f"incident {_WHEN} duration_s:real lost_s:real failures clients cause:text confidence:text "
    "holder_kind:text holder_name:text holder_pid relation:text summary:text chain:text stack:text "
    "advice:text",
    "throughput": f"{_WHEN} duration_s:real tps:real latency_ms:real stddev_ms:real percentile_ms:real",
    "tasks": "tid pid role:text program:text thread:text",
    "losses": f"{_WHEN} duration_s:real kind:text events",
    "flushes": f"flush {_WHEN} duration_s:real path:text bytes writes ended_by:text sync_s:real",
}

# For each table, its columns in order, with their SQL types.
SCHEMAS = {
    table: {
        name: _TYPES[kind or "int"]
        for name, _, kind in (column.partition(":") for column in f"trace:text {columns}".split())
    }
    for table, columns in _COLUMNS.items()
}
