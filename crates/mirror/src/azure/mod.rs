//! Everything that talks to Azure. This file sends one request: signed in, retried, and with its failure explained.

mod compute;
mod dfs;
mod fabric;
mod pipelines;
mod sign_in;
mod vault;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use azure_core::http::headers::{HeaderName, Headers};
use azure_core::http::{Context, Method, PipelineSendOptions, PipelineStreamOptions, RawResponse, Request};
pub(crate) use compute::Sent;
pub use dfs::API_VERSION as DFS_API_VERSION;
use futures::StreamExt;
use lsm_config::Settings;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use pipelines::Pipelines;
use serde_json::Value;
pub use sign_in::Credential;
use sign_in::Tokens;
use tokio::sync::Semaphore;
use url::Url;

use crate::{Error, ErrorKind, ONELAKE_HOST, Result, http, tasks};

pub const FABRIC_API: &str = "https://api.fabric.microsoft.com/v1";

#[derive(Clone, Copy)]
struct Service {
    name: &'static str,
    scope: &'static str,
}

pub(crate) struct Azure {
    pipelines: Pipelines,
    tokens: Tokens,
    onelake: Url,
    fabric: Url,
    /// `None` until it has been tried.
    blob_host_works: parking_lot::Mutex<Option<bool>>,
    offline: bool,
    in_flight: Semaphore,
    requests: AtomicU64,
}

impl Azure {
    /// Does not sign in yet.
    pub fn new(settings: &Settings, credential: Credential) -> Result<Self> {
        let endpoint = |given: &Option<Url>, default: &str| given.clone().map_or_else(|| parse_url(default), Ok);
        let onelake = endpoint(&settings.endpoints.onelake, &format!("https://{ONELAKE_HOST}"))?;
        Ok(Self {
            pipelines: Pipelines::new(lsm_config::is_loopback(&onelake), http::READ_TIMEOUT)?,
            tokens: Tokens::new(credential),
            fabric: endpoint(&settings.endpoints.fabric, FABRIC_API)?,
            onelake,
            blob_host_works: None.into(),
            offline: settings.runtime.offline,
            in_flight: Semaphore::new(tasks::MAX_REQUESTS),
            requests: AtomicU64::new(0),
        })
    }

    pub fn requests(&self) -> u64 {
        self.requests.load(Ordering::Relaxed)
    }

    pub fn token(&self, scope: &str) -> Result<String> {
        self.check_online("Azure")?;
        Ok(self.tokens.get(scope, None)?.secret().to_owned())
    }

    /// `az` takes a second or more for each token, so OneLake's is asked for while Fabric's is.
    pub fn ask_for_storage_token(self: Arc<Self>) {
        // The first request that needs it reports a failure.
        tasks::spawn(move || drop(self.token(dfs::STORAGE.scope)));
    }

    /// The address of another Azure host. An endpoint that stands in for OneLake stands in for these too, under
    /// `route`, so that its token goes nowhere else.
    fn other_host(&self, host: &str, route: [&str; 2]) -> Result<Url> {
        if lsm_config::is_microsoft_host(&self.onelake) {
            parse_url(&format!("https://{host}"))
        } else {
            Ok(with_path(&self.onelake, route))
        }
    }

    /// Sends a request and collects its reply, which must be a success.
    fn send(&self, service: Service, mut request: Request) -> Result<RawResponse> {
        let pipeline = self.pipelines.retrying(&request)?;
        self.signed(service, &mut request, async |request| {
            let options = PipelineSendOptions { skip_checks: true, ..Default::default() };
            pipeline.send(&Context::new(), request, Some(options)).await
        })
    }

    /// An exchange for [`signed`](Self::signed) that is not retried.
    async fn send_once(&self, request: &mut Request) -> azure_core::Result<RawResponse> {
        let options = PipelineSendOptions { skip_checks: true, ..Default::default() };
        self.pipelines.single_try.send(&Context::new(), request, Some(options)).await
    }

    /// Sends a request and hands a reply with status `wanted` to `sink` as it arrives. Any other reply is returned
    /// or refused as by `send`.
    fn stream(
        &self,
        service: Service,
        mut request: Request,
        wanted: impl Fn(u16, &Headers) -> bool,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<RawResponse> {
        let pipeline = self.pipelines.retrying(&request)?;
        self.signed(service, &mut request, async |request| {
            let options = PipelineStreamOptions { skip_checks: true, ..Default::default() };
            let reply = pipeline.stream(&Context::new(), request, Some(options)).await?;
            if !reply.status().is_success() {
                return reply.try_into_raw_response().await;
            }
            let (status, headers, mut body) = reply.deconstruct();
            if wanted(status.into(), &headers) {
                // A body that breaks off shows as too few bytes, which the caller asks for again.
                while let Some(Ok(bytes)) = body.next().await {
                    sink(&bytes);
                }
            }
            Ok(RawResponse::from_bytes(status, headers, bytes::Bytes::new()))
        })
    }

    fn signed(
        &self,
        service: Service,
        request: &mut Request,
        mut exchange: impl AsyncFnMut(&mut Request) -> azure_core::Result<RawResponse>,
    ) -> Result<RawResponse> {
        self.check_online(service.name)?;
        if !matches!(request.method(), Method::Get | Method::Head) {
            // The client leaves it out for an empty body, and Azure insists on it.
            request.insert_header("content-length", request.body().len().unwrap_or_default().to_string());
        }
        let mut token = self.tokens.get(service.scope, None)?;
        let mut renewals = 0;
        loop {
            request.insert_header("authorization", format!("Bearer {}", token.secret()));
            self.requests.fetch_add(1, Ordering::Relaxed);
            let reply = tasks::block_on(async {
                let _turn = self.in_flight.acquire().await;
                exchange(request).await
            });
            let reply = reply.map_err(|error| {
                ErrorKind::Unavailable.because(format!(
                    "cannot reach {} at {} ({}); check the network and HTTPS_PROXY, or set LOCAL_SPARK_OFFLINE=1 to \
                     use what is cached",
                    service.name,
                    request.url().host_str().unwrap_or_default(),
                    http::root_cause(&error)
                ))
            })?;
            if reply.status().is_success() {
                return Ok(reply);
            }
            // The token may have expired on the way, or the user may have signed in as someone else since.
            if matches!(u16::from(reply.status()), 401 | 403) && renewals < 2 {
                let renewed = self.tokens.get(service.scope, Some(&token))?;
                if renewed != token {
                    (token, renewals) = (renewed, renewals + 1);
                    continue;
                }
            }
            return Err(self.refusal(service, &reply));
        }
    }

    fn check_online(&self, what: &str) -> Result<()> {
        if self.offline {
            return Err(ErrorKind::Offline.because(format!(
                "this is not cached, and runtime.offline (LOCAL_SPARK_OFFLINE) forbids asking {what}; turn it off once \
                 to fetch it"
            )));
        }
        Ok(())
    }

    fn refusal(&self, service: Service, reply: &RawResponse) -> Error {
        let body: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
        let field = |storage: &str, fabric: &str| body["error"][storage].as_str().or(body[fabric].as_str());
        let code = header(reply.headers(), "x-ms-error-code").or(field("code", "errorCode")).unwrap_or_default();
        let status = u16::from(reply.status());
        let (kind, advice) = match (status, code) {
            (401, _) => (ErrorKind::SignIn, self.tokens.credential.remedy()),
            (403, _) => (ErrorKind::Forbidden, "ask for access, or sign in as someone who has it"),
            // Without a code it is a proxy's or gateway's page, which says nothing about the lakehouse.
            (404, "") | (408 | 429 | 500.., _) => (ErrorKind::Unavailable, "try again shortly"),
            (404, _) => (ErrorKind::NotFound, ""),
            (409, "DirectoryNotEmpty") => (ErrorKind::NotEmpty, ""),
            (409, "PathAlreadyExists" | "BlobAlreadyExists") => (ErrorKind::Exists, ""),
            (409 | 412 | 416, _) => (ErrorKind::Conflict, ""),
            (400, "OperationNotAllowedOnThePath") => (ErrorKind::NotPermitted, ""),
            (400, _) => (ErrorKind::Invalid, ""),
            _ => (ErrorKind::Io, ""),
        };
        // What Azure says of a refused token can quote the token.
        let detail = field("message", "message").filter(|_| status != 401).and_then(|text| text.lines().next());
        let verb = if status == 401 { "refused the sign-in with" } else { "answered" };
        let mut message = format!("{} {verb} {status} {code}", service.name);
        message.extend(detail.map(|detail| format!(" ({detail})")));
        message.extend((!advice.is_empty()).then(|| format!("; {advice}")));
        kind.because(message)
    }
}

/// Everything but RFC 3986's unreserved characters, so that `#`, `?`, `%` and `+` in a name stay text.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

fn encode_path<'a>(segments: impl IntoIterator<Item = &'a str>) -> String {
    segments.into_iter().map(|segment| format!("/{}", utf8_percent_encode(segment, RESERVED))).collect()
}

fn with_path<'a>(base: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}{}", base.path().trim_end_matches('/'), encode_path(segments)));
    url
}

fn with_query(mut url: Url, pairs: &[(&str, &str)]) -> Url {
    let pairs = pairs.iter().map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, RESERVED)));
    let query = url.query().map(str::to_owned).into_iter().chain(pairs).collect::<Vec<_>>().join("&");
    url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
    url
}

fn parse_url(text: &str) -> Result<Url> {
    Url::parse(text).map_err(|error| ErrorKind::Invalid.because(format!("{text} is no URL: {error}")))
}

fn header<'a>(headers: &'a Headers, name: &'static str) -> Option<&'a str> {
    headers.get_optional_str(&HeaderName::from_static(name)).filter(|value| !value.is_empty())
}
