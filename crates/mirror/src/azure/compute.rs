//! Fabric's Livy, job and monitoring APIs. A request that starts work is sent at most once.

use std::collections::VecDeque;

use azure_core::http::{Method, RawResponse, Request};
use serde_json::Value;

use super::fabric::FABRIC;
use super::{Azure, header, with_path, with_query};
use crate::policy::WritePermit;
use crate::{ErrorKind, Result};

/// For a 429 that names no time.
const USUAL_WAIT_S: u64 = 5;

pub(crate) enum Sent {
    Accepted(Accepted),
    /// Fabric did nothing, and asks for this many seconds before another try.
    Throttled(u64),
}

pub(crate) struct Accepted {
    pub body: Value,
    /// The last part of the `Location` header's path. The header is never followed, so the token stays with Fabric.
    pub id: Option<String>,
    pub retry_after_s: Option<u64>,
}

impl Azure {
    /// A POST that starts paid work. After a failure of kind `Unavailable`, nobody knows whether it did.
    pub(crate) fn start(&self, _: WritePermit, path: &[&str], query: &[(&str, &str)], body: &Value) -> Result<Sent> {
        let mut request = Request::new(with_query(with_path(&self.fabric, path.iter().copied()), query), Method::Post);
        request.insert_header("content-type", "application/json");
        request.set_body(body.to_string());
        let mut throttled = None;
        let reply = self.signed(FABRIC, &mut request, async |request| {
            let reply = self.send_once(request).await?;
            throttled = (u16::from(reply.status()) == 429).then(|| retry_after(&reply).unwrap_or(USUAL_WAIT_S));
            Ok(reply)
        });
        if let Some(seconds) = throttled {
            return Ok(Sent::Throttled(seconds));
        }
        let reply = reply?;
        let location = header(reply.headers(), "location").and_then(|url| url.split('?').next()?.rsplit('/').next());
        Ok(Sent::Accepted(Accepted {
            body: serde_json::from_slice(reply.body()).unwrap_or_default(),
            id: location.map(str::to_owned),
            retry_after_s: retry_after(&reply),
        }))
    }

    /// Asks for work to stop. Asking twice does no harm, so this is retried.
    pub(crate) fn cancel(&self, _: WritePermit, path: &[&str]) -> Result<()> {
        self.send(FABRIC, Request::new(with_path(&self.fabric, path.iter().copied()), Method::Post)).map(drop)
    }

    pub(crate) fn end(&self, _: WritePermit, path: &[&str]) -> Result<()> {
        self.send(FABRIC, Request::new(with_path(&self.fabric, path.iter().copied()), Method::Delete)).map(drop)
    }

    /// The last `most` bytes of a log. Fabric ignores an offset once the application has ended, so all of it is read.
    pub(crate) fn log_tail(&self, path: &[&str], file: &str, most: usize) -> Result<String> {
        let query = [("type", "driver"), ("fileName", file), ("isDownload", "true")];
        let request = Request::new(with_query(with_path(&self.fabric, path.iter().copied()), &query), Method::Get);
        let (mut tail, mut total) = (VecDeque::new(), 0);
        let reply = self.stream(FABRIC, request, |_, _| true, &mut |bytes| {
            total += bytes.len();
            tail.extend(bytes);
            tail.drain(..tail.len().saturating_sub(most));
        })?;
        if header(reply.headers(), "content-length").and_then(|length| length.parse().ok()) > Some(total) {
            return Err(ErrorKind::Unavailable.because("the download broke off; try again"));
        }
        Ok(String::from_utf8_lossy(tail.make_contiguous()).into_owned())
    }
}

fn retry_after(reply: &RawResponse) -> Option<u64> {
    header(reply.headers(), "retry-after")?.parse().ok()
}
