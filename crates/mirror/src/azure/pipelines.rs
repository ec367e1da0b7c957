//! How long a request may take, and how often it is tried.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use azure_core::http::{ClientOptions, ExponentialRetryOptions, Pipeline, Request, RetryOptions, Transport};
use azure_core::time;

use crate::{Result, http};

/// With this much in each of the requests that may be in flight, 2 Mbit/s sends them all within the usual patience.
pub(super) const LARGE_BODY: u64 = 256 << 10;
/// A request's timer runs while its body goes out, and all uploads share one link. At 15 minutes, the 128 MiB that
/// may be on their way need 1.2 Mbit/s. TCP's keepalive still finds a dead connection within about a minute.
const PATIENCE_FOR_LARGE_BODIES: u32 = 15;

pub(super) struct Pipelines {
    usual: Pipeline,
    /// For requests that must never be repeated.
    pub single_try: Pipeline,
    /// Built on first use, since a second client reads the system's certificates again.
    patient: OnceLock<Result<Pipeline>>,
    direct: bool,
    patience: Duration,
}

impl Pipelines {
    /// `direct` bypasses any proxy.
    pub fn new(direct: bool, patience: Duration) -> Result<Self> {
        let client = http::azure_client_with(direct, patience)?;
        let (usual, single_try) = (pipeline(client.clone(), retries()), pipeline(client, RetryOptions::none()));
        Ok(Self { usual, single_try, patient: OnceLock::new(), direct, patience })
    }

    pub fn retrying(&self, request: &Request) -> Result<&Pipeline> {
        if request.body().len().unwrap_or_default() <= LARGE_BODY {
            return Ok(&self.usual);
        }
        let client = || http::azure_client_with(self.direct, self.patience * PATIENCE_FOR_LARGE_BODIES);
        self.patient.get_or_init(|| Ok(pipeline(client()?, retries()))).as_ref().map_err(Clone::clone)
    }
}

/// Eight tries over about six seconds ride out a bad patch, and report an outage before a caller gives up. The longer
/// limit is for `Retry-After`, where Fabric asks for up to a minute.
fn retries() -> RetryOptions {
    RetryOptions::exponential(ExponentialRetryOptions {
        initial_delay: time::Duration::milliseconds(25),
        max_retries: 7,
        max_delay: time::Duration::seconds(2),
        max_total_elapsed: time::Duration::seconds(120),
    })
}

fn pipeline(client: reqwest::Client, retry: RetryOptions) -> Pipeline {
    let options = ClientOptions { transport: Some(Transport::new(Arc::new(client))), retry, ..Default::default() };
    Pipeline::new(Some("local-spark-mcp"), Some(env!("CARGO_PKG_VERSION")), options, Vec::new(), Vec::new(), None)
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpListener;

    use azure_core::http::{Context, Method};

    use super::*;

    #[test]
    fn a_large_body_may_take_longer_to_send_than_a_reply_may_take_to_come() {
        const PATIENCE: Duration = Duration::from_secs(1);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        // It takes one connection, so a second try would fail.
        std::thread::spawn(move || {
            let (mut link, _) = listener.accept().unwrap();
            drop(listener);
            std::thread::sleep(PATIENCE * 3 / 2);
            link.read_exact(&mut vec![0; LARGE_BODY as usize]).unwrap();
            link.write_all(b"HTTP/1.1 202 Accepted\r\ncontent-length: 0\r\n\r\n").unwrap();
            drop(link.read_to_end(&mut Vec::new()));
        });
        let mut request = Request::new(url.parse().unwrap(), Method::Patch);
        request.set_body(vec![0; LARGE_BODY as usize + 1]);
        let pipelines = Pipelines::new(true, PATIENCE).unwrap();
        let pipeline = pipelines.retrying(&request).unwrap();
        crate::tasks::block_on(pipeline.send(&Context::new(), &mut request, None)).unwrap();
    }
}
