"""The server's version, and the settings that bear on checkpoints."""

from ckpttrace.record.sql.connect import Connection

# Only these settings are recorded, because others, such as archive_command, can hold secrets.
_PATTERN = "^(checkpoint|bgwriter)_[a-z_]+$"
_NAMES = [
    *("archive_mode", "archive_timeout", "autovacuum", "backend_flush_after", "block_size"),
    *("commit_delay", "commit_siblings", "data_checksums", "data_sync_retry", "debug_io_direct"),
    *("effective_io_concurrency", "fsync", "full_page_writes", "huge_pages", "io_combine_limit"),
    *("io_method", "log_checkpoints", "log_timezone", "max_connections", "max_files_per_process"),
    *("max_slot_wal_keep_size", "max_wal_size", "min_wal_size", "segment_size", "server_version_num"),
    *("shared_buffers", "synchronous_commit", "track_io_timing", "track_wal_io_timing"),
    *("transaction_buffers", "wal_block_size", "wal_buffers", "wal_compression", "wal_init_zero"),
    *("wal_keep_size", "wal_level", "wal_log_hints", "wal_recycle", "wal_segment_size"),
    *("wal_skip_threshold", "wal_sync_method", "wal_writer_delay", "wal_writer_flush_after"),
]
_QUERY = f"""
SELECT name, current_setting(name) FROM pg_settings
WHERE name ~ '{_PATTERN}' OR name = ANY ('{{{",".join(_NAMES)}}}')
"""


def server_note(connection: Connection) -> dict[str, object]:
    """The `server` note, with values as SHOW gives them."""
    return {
        "type": "server",
        "version": connection.info.parameter_status("server_version"),
        "settings": dict(connection.execute(_QUERY).fetchall()),
    }
