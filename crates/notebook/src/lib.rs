//! The reader of Fabric notebooks.
