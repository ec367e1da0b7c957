//! Presenters of the mirror: FUSE, a plain directory and the local API.
