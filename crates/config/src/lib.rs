//! Settings from the file, the environment and flags, each with its origin.
