//! Profiles, Java discovery and the jars that Spark needs.
