//! HTTP clients that honour `HTTPS_PROXY` and the system's certificates.

use std::time::Duration;

use crate::{Error, ErrorKind, Result};

/// Long enough for a slow proxy, short enough that a dead network is reported while the user still watches.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that stays silent this long is given up and its request retried.
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// For one-off downloads, such as jars.
pub fn blocking_client() -> Result<reqwest::blocking::Client> {
    choose_cryptography();
    reqwest::blocking::Client::builder().connect_timeout(CONNECT_TIMEOUT).timeout(READ_TIMEOUT).build().map_err(failed)
}

/// For Azure. It follows no redirect, so a token goes only where it was addressed, and speaks HTTP/1.1, since
/// storage limits each connection's speed and HTTP/2 would put every request on one.
pub fn azure_client(direct: bool) -> Result<reqwest::Client> {
    azure_client_with(direct, READ_TIMEOUT)
}

/// `patience` runs from the start of a request to the head of its reply, and then anew for each piece of the body.
pub(crate) fn azure_client_with(direct: bool, patience: Duration) -> Result<reqwest::Client> {
    choose_cryptography();
    let builder = reqwest::Client::builder()
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(patience)
        .redirect(reqwest::redirect::Policy::none())
        .http1_only();
    if direct { builder.no_proxy() } else { builder }.build().map_err(failed)
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but unlike aws-lc it builds anywhere without CMake"
)]
pub fn choose_cryptography() {
    // Fails only when the process has chosen already, which serves as well.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

fn failed(error: reqwest::Error) -> Error {
    ErrorKind::Io.because(format!("cannot set up HTTPS: {}", root_cause(&error)))
}

/// The innermost cause, which names what went wrong where the outer ones name layers of the client.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().map(ToString::to_string).unwrap_or_default()
}
