//! A request, decoded and classified.

use std::collections::HashMap;
use std::str::FromStr;

use axum::http::request::Parts;
use axum::http::{HeaderMap, Method};
use bytes::Bytes;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::reply::{Failure, Outcome};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Dfs,
    Blob,
    Fabric,
    Vault,
    Entra,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    List,
    Properties,
    Read,
    Create,
    Mkdir,
    Append,
    Flush,
    Rename,
    Delete,
    PutBlob,
    PutBlock,
    PutBlockList,
    SetMetadata,
    /// A Fabric REST call that only reads.
    Fabric,
    OpenSession,
    CloseSession,
    RunStatement,
    StartJob,
    /// Of a statement or a job.
    Cancel,
    Secret,
    Token,
    /// Anything else that may change something. It is logged and refused.
    Unsupported,
}

impl Operation {
    pub(crate) fn is_change(self) -> bool {
        !matches!(self, Self::List | Self::Properties | Self::Read | Self::Fabric | Self::Secret | Self::Token)
    }
}

pub struct Request {
    pub service: Service,
    pub method: Method,
    /// Percent-decoded.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Vec<Bytes>,
    query: HashMap<String, String>,
}

impl Request {
    pub fn new(listener: Service, parts: Parts) -> Self {
        let path = percent_decode_str(parts.uri.path()).decode_utf8_lossy().into_owned();
        let query = url::form_urlencoded::parse(parts.uri.query().unwrap_or("").as_bytes()).into_owned().collect();
        // A client that is given one endpoint finds the other hosts below it.
        let (service, path) = match (listener, path.strip_prefix("/.blob/")) {
            (Service::Dfs, Some(rest)) => (Service::Blob, format!("/{rest}")),
            (Service::Dfs, None) if path.starts_with("/.vault/") => (Service::Vault, path),
            _ => (listener, path),
        };
        Self { service, method: parts.method, path, headers: parts.headers, body: Vec::new(), query }
    }

    pub fn operation(&self) -> Operation {
        match (self.service, self.method.as_str()) {
            (Service::Entra, _) => Operation::Token,
            (Service::Vault, "GET") => Operation::Secret,
            (Service::Fabric, "GET") => Operation::Fabric,
            (Service::Fabric, "POST") if self.path.ends_with("/getDefinition") => Operation::Fabric,
            (Service::Fabric, "POST") if self.path.ends_with("/sessions") => Operation::OpenSession,
            (Service::Fabric, "POST") if self.path.ends_with("/statements") => Operation::RunStatement,
            (Service::Fabric, "POST") if self.path.ends_with("/instances") => Operation::StartJob,
            (Service::Fabric, "POST") if self.path.ends_with("/cancel") => Operation::Cancel,
            (Service::Fabric, "DELETE") if self.path.contains("/sessions/") => Operation::CloseSession,
            (Service::Dfs, "GET") if self.query("resource") == Some("filesystem") => Operation::List,
            (Service::Blob, "GET") if self.query("comp") == Some("list") => Operation::List,
            (Service::Dfs | Service::Blob, "GET") => Operation::Read,
            (Service::Dfs | Service::Blob, "HEAD") => Operation::Properties,
            (Service::Dfs | Service::Blob, "DELETE") => Operation::Delete,
            (Service::Dfs, "PUT") if self.headers.contains_key("x-ms-rename-source") => Operation::Rename,
            (Service::Dfs, "PUT" | "PATCH") => match (&self.method, self.query("resource"), self.query("action")) {
                (&Method::PUT, Some("file"), _) => Operation::Create,
                (&Method::PUT, Some("directory"), _) => Operation::Mkdir,
                (&Method::PATCH, _, Some("append")) => Operation::Append,
                (&Method::PATCH, _, Some("flush")) => Operation::Flush,
                _ => Operation::Unsupported,
            },
            (Service::Blob, "PUT") => match self.query("comp") {
                None if !self.headers.contains_key("x-ms-copy-source") => Operation::PutBlob,
                Some("block") => Operation::PutBlock,
                Some("blocklist") => Operation::PutBlockList,
                Some("metadata") => Operation::SetMetadata,
                _ => Operation::Unsupported,
            },
            _ => Operation::Unsupported,
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn query(&self, name: &str) -> Option<&str> {
        self.query.get(name).map(String::as_str)
    }

    pub fn optional<T: FromStr>(&self, name: &str) -> Outcome<Option<T>> {
        let invalid = |_| Failure::new(400, "InvalidQueryParameterValue", format!("The value of {name} is invalid."));
        self.query(name).map(|value| value.parse().map_err(invalid)).transpose()
    }

    pub fn required<T: FromStr>(&self, name: &str) -> Outcome<T> {
        self.optional(name)?
            .ok_or_else(|| Failure::new(400, "MissingRequiredQueryParameter", format!("{name} is required.")))
    }

    pub fn flag(&self, name: &str) -> Outcome<bool> {
        Ok(self.optional(name)?.unwrap_or(false))
    }

    pub fn json(&self) -> Outcome<serde_json::Value> {
        let is_json = self.header("content-type").is_some_and(|kind| kind.starts_with("application/json"));
        let body = serde_json::from_slice(&self.body.concat()).ok().filter(|_| is_json);
        body.ok_or_else(|| Failure::new(400, "BadRequest", "The body must be JSON."))
    }

    pub fn body_len(&self) -> u64 {
        self.body.iter().map(|chunk| chunk.len() as u64).sum()
    }

    /// The scheme and host that the client used, for links in replies. Any name but loopback came through a TLS proxy.
    pub fn origin(&self) -> String {
        let host = self.header("host").unwrap_or("127.0.0.1");
        format!("{}://{host}", if host.starts_with("127.0.0.1") { "http" } else { "https" })
    }

    /// The decoded source of a rename. As on Azure, an unescaped `?` starts its query.
    pub fn rename_source(&self) -> Option<String> {
        let source = self.header("x-ms-rename-source")?.split('?').next()?;
        Some(percent_decode_str(source).decode_utf8_lossy().into_owned())
    }
}
