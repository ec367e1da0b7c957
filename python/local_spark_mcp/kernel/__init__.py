"""The kernel: runs cells, SQL and notebooks as Fabric does, on the daemon's lakehouse."""
