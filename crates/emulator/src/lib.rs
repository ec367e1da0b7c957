//! A loopback OneLake and Fabric REST for tests and benchmarks.
