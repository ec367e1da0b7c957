//! Replies, and failures in each service's own format.

use std::fs::File;
use std::io;
use std::ops::Range;

use bytes::Bytes;
use serde_json::{Value, json};

use crate::request::Service;
use crate::storage::Version;

pub type Outcome<T = Reply> = Result<T, Failure>;

pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub content: Content,
}

pub enum Content {
    Bytes(Bytes),
    File { file: File, range: Range<u64>, etag: String },
}

impl Content {
    pub fn len(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::File { range, .. } => range.end - range.start,
        }
    }
}

impl Reply {
    pub fn new(status: u16) -> Self {
        Self { status, headers: Vec::new(), content: Content::Bytes(Bytes::new()) }
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    pub fn version(self, version: &Version) -> Self {
        self.header("etag", format!("\"{}\"", version.etag))
            .header("last-modified", httpdate::fmt_http_date(version.modified))
    }

    pub fn text(mut self, content_type: &str, text: String) -> Self {
        self.content = Content::Bytes(text.into());
        self.header("content-type", content_type)
    }

    pub fn json(self, value: &Value) -> Self {
        self.text("application/json;charset=utf-8", value.to_string())
    }

    pub fn xml(self, element: &str) -> Self {
        self.text("application/xml", format!("<?xml version=\"1.0\" encoding=\"utf-8\"?>{element}"))
    }
}

#[derive(Debug)]
pub struct Failure {
    pub status: u16,
    code: &'static str,
    message: String,
}

impl Failure {
    pub fn new(status: u16, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into() }
    }

    pub fn not_found(code: &'static str) -> Self {
        Self::new(404, code, "The specified resource does not exist.")
    }

    pub fn unsupported() -> Self {
        Self::new(400, "UnsupportedOperation", "The emulator does not support this request.")
    }

    pub fn into_reply(self, service: Service) -> Reply {
        let Self { status, code, message } = self;
        let mut reply = Reply::new(status).header("x-ms-error-code", code);
        if status == 401 {
            let challenge = "Bearer authorization_uri=https://login.microsoftonline.com/common/oauth2/authorize";
            reply = reply.header("www-authenticate", challenge);
        }
        match service {
            Service::Dfs | Service::Vault => reply.json(&json!({"error": {"code": code, "message": message}})),
            Service::Blob => {
                reply.xml(&format!("<Error><Code>{code}</Code><Message>{}</Message></Error>", escape_xml(&message)))
            }
            Service::Fabric => reply.json(&json!({
                "errorCode": code,
                "message": message,
                "requestId": uuid::Uuid::new_v4().to_string(),
                "isRetriable": status == 429 || status >= 500,
            })),
            Service::Entra => reply.json(&json!({"error": code, "error_description": message})),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::not_found("PathNotFound"),
            io::ErrorKind::DirectoryNotEmpty => Self::new(409, "DirectoryNotEmpty", "The directory is not empty."),
            io::ErrorKind::NotADirectory | io::ErrorKind::IsADirectory | io::ErrorKind::AlreadyExists => {
                Self::new(409, "PathConflict", "The path, or a part of it, exists with another resource type.")
            }
            io::ErrorKind::InvalidFilename => Self::new(400, "InvalidResourceName", error.to_string()),
            _ => Self::new(500, "InternalError", error.to_string()),
        }
    }
}

pub fn escape_xml(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
