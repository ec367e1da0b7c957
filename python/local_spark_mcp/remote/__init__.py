"""Code that `lsm` sends to a Livy session, and that runs on Fabric. Nothing imports it on this machine."""
