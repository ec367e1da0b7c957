//! Profiles, Java discovery and the jars that Spark needs.

use serde_json::Value;

/// Why the runtime cannot be made ready. Each message says what to do.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("unknown runtime call `{0}`")]
    UnknownCall(String),
}

/// The entry point for the Python package: runs the call `name` with JSON parameters.
pub fn call(name: &str, _params: Value) -> Result<Value, Error> {
    Err(Error::UnknownCall(name.to_owned()))
}
