//! Delta table metadata, read through the mirror.
