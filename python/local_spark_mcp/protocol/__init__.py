"""Worker protocol 2, as `docs/protocol.md` describes it."""

VERSION = 2
FEATURES = (
    *("arrow", "streaming", "interrupt", "capture_result", "job_description", "register_lakehouse", "contexts"),
    *("files_lazy", "files_lazy_python", "sql_stream", "commit_metrics", "catalog_listing"),
)
