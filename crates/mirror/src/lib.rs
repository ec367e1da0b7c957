//! OneLake through a disk cache and a copy-on-write overlay.
