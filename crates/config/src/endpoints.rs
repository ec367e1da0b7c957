//! Where requests go, and the rule that keeps the user's own sign-in away from other hosts.

use std::fmt;

use serde::{Deserialize, Serialize};
use url::{Host, Url};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Endpoints {
    pub onelake: Option<Url>,
    pub fabric: Option<Url>,
    /// Sent in place of a sign-in.
    pub token: Option<Secret>,
    /// Set only by a host program, through the worker protocol.
    pub host_tokens: Option<HostTokens>,
}

/// A host program's endpoint that hands out tokens, in place of a sign-in of our own.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostTokens {
    pub url: Url,
    pub secret: Secret,
}

/// Text that must not reach a log. It serializes in clear, since settings travel to the daemon that way.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    pub fn new(secret: impl Into<String>) -> Self {
        Self(secret.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[REDACTED]")
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether this is one of Fabric's own hosts: global, regional or a workspace's private link.
pub fn is_microsoft_host(url: &Url) -> bool {
    url.scheme() == "https" && url.domain().is_some_and(|name| name.ends_with(".fabric.microsoft.com"))
}

/// The messages never repeat the text, which may hold a password or a signature.
pub(crate) fn parse_endpoint(text: &str, has_token: bool) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|cause| format!("not a URL ({cause}); it must start with https://"))?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        return Err("the URL must hold no user name, password or query; a token goes in LOCAL_SPARK_TOKEN".into());
    }
    if url.scheme() != "https" && !(url.scheme() == "http" && is_loopback(&url)) {
        return Err("the URL must start with https://; plain HTTP is allowed only on loopback".into());
    }
    if !has_token && !is_microsoft_host(&url) {
        return Err("your own sign-in goes only to Microsoft's hosts; set LOCAL_SPARK_TOKEN for this endpoint".into());
    }
    Ok(url)
}
