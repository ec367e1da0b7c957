//! `lsm doctor --live`: what we believe about OneLake, checked against the user's tenant.
//!
//! It sends plain GET and HEAD requests of its own, so that no habit of the mirror's client hides a difference. The
//! report holds only fixed sentences, statuses and error codes, so it can be shared.

use lsm_config::{Secret, is_loopback};
use lsm_mirror::report::Lakehouse;
use lsm_mirror::{DFS_API_VERSION, FABRIC_API, ONELAKE_HOST, http};
use lsm_vfs::api::Request;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::HeaderMap;
use reqwest::{Method, Url};
use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::context::Context;
use crate::cli::{account, sandboxes};
use crate::ops::word;
use crate::outcome::{Error, Kind, Outcome, Result};
use crate::process;
use crate::text::{aligned, count};

/// Enough of a recursive listing to meet a few files and folders.
const SAMPLE_ENTRIES: &str = "200";
const MISSING: &str = "lsm-doctor-no-such-path";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'/');

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Holds,
    /// It does not hold, and we work either way.
    Differs,
    /// It does not hold, and we rely on it.
    Broken,
    /// The lakehouse has nothing to try it on.
    Untried,
}

#[derive(Serialize)]
struct Finding {
    verdict: Verdict,
    assumption: &'static str,
    seen: String,
}

#[derive(Default)]
struct Report(Vec<Finding>);

impl Report {
    fn relied_on(&mut self, assumption: &'static str, reply: &Reply, holds: bool) {
        let verdict = if holds { Verdict::Holds } else { Verdict::Broken };
        self.0.push(Finding { verdict, assumption, seen: reply.summary() });
    }

    fn noted(&mut self, assumption: &'static str, reply: &Reply, holds: bool) {
        let verdict = if holds { Verdict::Holds } else { Verdict::Differs };
        self.0.push(Finding { verdict, assumption, seen: reply.summary() });
    }

    fn untried(&mut self, assumption: &'static str, lacking: &str) {
        self.0.push(Finding { verdict: Verdict::Untried, assumption, seen: format!("found no {lacking}") });
    }
}

struct Reply {
    status: u16,
    headers: HeaderMap,
    body: Value,
}

impl Reply {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn code(&self) -> &str {
        self.header("x-ms-error-code").or(self.body["errorCode"].as_str()).unwrap_or_default()
    }

    fn is(&self, status: u16, code: &str) -> bool {
        (self.status, self.code()) == (status, code)
    }

    fn summary(&self) -> String {
        format!("{} {}", self.status, self.code()).trim_end().to_owned()
    }

    fn paths(&self) -> &[Value] {
        self.body["paths"].as_array().map_or(&[], Vec::as_slice)
    }

    fn names(&self) -> Vec<&str> {
        self.paths().iter().map(name).collect()
    }
}

fn name(entry: &Value) -> &str {
    entry["name"].as_str().unwrap_or_default()
}

fn is_folder(entry: &Value) -> bool {
    entry["isDirectory"] == "true" || entry["isDirectory"] == true
}

fn is_empty(entry: &Value) -> bool {
    entry["contentLength"] == "0" || entry["contentLength"] == 0
}

struct Service {
    client: reqwest::Client,
    base: String,
    token: Option<Secret>,
}

impl Service {
    fn new(given: &Option<Url>, default: &str, token: Secret) -> Result<Self> {
        let client = http::azure_client(given.as_ref().is_some_and(is_loopback))?;
        let base = given.as_ref().map_or(default, Url::as_str).trim_end_matches('/').to_owned();
        Ok(Self { client, base, token: Some(token) })
    }

    async fn ask(&self, method: Method, path: &str, query: &[(&str, &str)], headers: &[(&str, &str)]) -> Result<Reply> {
        let encode = |text| utf8_percent_encode(text, RESERVED);
        let query: Vec<_> = query.iter().map(|(name, value)| format!("{name}={}", encode(value))).collect();
        let url = format!("{}/{}?{}", self.base, encode(path), query.join("&"));
        let mut request =
            self.client.request(method, url.trim_end_matches('?')).header("x-ms-version", DFS_API_VERSION);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose());
        }
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let lost = |error: reqwest::Error| Error::unavailable(format!("a request failed: {}", error.without_url()));
        let reply = request.send().await.map_err(lost)?;
        let (status, headers) = (reply.status().as_u16(), reply.headers().clone());
        // A file's bytes are never read, in case a range was ignored.
        let is_file = headers.contains_key("x-ms-resource-type") || headers.contains_key("accept-ranges");
        let body = if is_file { Value::Null } else { reply.json().await.unwrap_or_default() };
        Ok(Reply { status, headers, body })
    }

    async fn get(&self, path: &str) -> Result<Reply> {
        self.ask(Method::GET, path, &[], &[]).await
    }

    async fn head(&self, path: &str) -> Result<Reply> {
        self.ask(Method::HEAD, path, &[], &[]).await
    }

    async fn list(&self, workspace: &str, directory: &str, recursive: bool, more: &[(&str, &str)]) -> Result<Reply> {
        let recursive = recursive.to_string();
        let query = [&[("resource", "filesystem"), ("recursive", &recursive), ("directory", directory)], more].concat();
        self.ask(Method::GET, workspace, &query, &[]).await
    }
}

pub fn run(context: &Context) -> Result<Outcome> {
    let settings = context.settings();
    let workspace = &settings.workspace;
    if workspace.path.is_some() || (workspace.name.is_none() && workspace.id.is_none()) {
        return Err(Error::invalid("--live needs a Fabric workspace; name one with --workspace"));
    }
    let lakehouse = sandboxes::in_throwaway(context, settings.clone(), |settings| {
        context.with_own_daemon(settings, |mirror| {
            let first = mirror.call::<Vec<Lakehouse>>(Request::Lakehouses { workspace: None })?.into_iter().next();
            mirror.info()?.default_lakehouse.or(first).ok_or_else(|| Error::failed("the workspace has no lakehouse"))
        })
    })?;
    let [storage, rest] = account::tokens(context, ["storage", "pbi"])?;
    let onelake = Service::new(&settings.endpoints.onelake, &format!("https://{ONELAKE_HOST}"), storage)?;
    let fabric = Service::new(&settings.endpoints.fabric, FABRIC_API, rest)?;

    let mut report = Report::default();
    let checked = process::until_signal(async {
        addresses(&onelake, &lakehouse, &mut report).await?;
        let sample = listings(&onelake, &lakehouse, &mut report).await?;
        reads(&onelake, &lakehouse.workspace_id, &sample, &mut report).await?;
        discovery(&fabric, &onelake, &lakehouse, &mut report).await
    })?;
    checked.unwrap_or_else(|| Err(Error::new(Kind::Interrupted, "interrupted")))?;

    let rows = report.0.iter().map(|found| [word(found.verdict), found.assumption.to_owned(), found.seen.clone()]);
    let broken = report.0.iter().filter(|found| found.verdict == Verdict::Broken).count();
    let advice = "please send this report to the maintainers; it holds no name, id or token";
    let error = (broken > 0).then(|| Error::failed(format!("{} broken; {advice}", count(broken, "assumption"))));
    let text = aligned(&["verdict", "assumption", "seen"], rows);
    Ok(Outcome { error, ..Outcome::new(text, json!({"findings": report.0})) })
}

async fn addresses(onelake: &Service, lakehouse: &Lakehouse, report: &mut Report) -> Result<()> {
    let Lakehouse { workspace_id: workspace, workspace_name, id, name, .. } = lakehouse;
    let (files, files_by_name) = (format!("{id}/Files"), format!("{name}.Lakehouse/Files"));
    let one = [("maxResults", "1")];

    let reply = onelake.list(workspace, &files, false, &one).await?;
    report.relied_on("Two GUIDs address an item", &reply, reply.status == 200);
    let reply = onelake.list(workspace_name, &files_by_name, false, &one).await?;
    report.noted("Two names address an item", &reply, reply.status == 200);
    let reply = onelake.list(workspace, &files_by_name, false, &one).await?;
    report.noted("A GUID with a name is refused", &reply, reply.is(400, "FriendlyNameSupportDisabled"));
    let anonymous = Service { client: onelake.client.clone(), base: onelake.base.clone(), token: None };
    let reply = anonymous.list(workspace, &files, false, &one).await?;
    report.relied_on("A request without a token gets 401", &reply, reply.status == 401);
    let reply = onelake.head(&format!("{workspace}/{files}")).await?;
    report.noted("HEAD of Files answers", &reply, reply.status == 200);
    let reply = onelake.ask(Method::GET, workspace, &[("restype", "container"), ("comp", "list")], &[]).await?;
    report.noted("Blob calls are refused on the DFS host", &reply, reply.is(400, "IncorrectEndpointError"));

    let reply = onelake.head(&format!("{workspace}/{files}/{MISSING}")).await?;
    report.relied_on(
        "HEAD of a missing path is 404, with a code",
        &reply,
        reply.status == 404 && !reply.code().is_empty(),
    );
    let reply = onelake.list(workspace, &format!("{files}/{MISSING}"), false, &[]).await?;
    report.relied_on("Listing a missing folder is 404 PathNotFound", &reply, reply.is(404, "PathNotFound"));
    Ok(())
}

/// Returns some of the lakehouse's entries.
async fn listings(onelake: &Service, lakehouse: &Lakehouse, report: &mut Report) -> Result<Vec<Value>> {
    let Lakehouse { workspace_id: workspace, id, .. } = lakehouse;
    let some = [("maxResults", SAMPLE_ENTRIES)];
    let tables = onelake.list(workspace, &format!("{id}/Tables"), true, &some).await?;
    let files = onelake.list(workspace, &format!("{id}/Files"), true, &some).await?;
    let sample = [tables.paths(), files.paths()].concat();
    if sample.is_empty() {
        report.untried("How entries are listed", "file or folder");
        return Ok(sample);
    }
    let all_text = |entry: &Value| entry.as_object().is_some_and(|fields| fields.values().all(Value::is_string));
    report.noted("Every value in a listing is a string", &tables, sample.iter().all(all_text));
    report.relied_on("Listed names start at the item", &tables, sample.iter().all(|entry| name(entry).starts_with(id)));

    let parent = |entry: &Value| name(entry).rsplit_once('/').unwrap_or_default().0.to_owned();
    let time = |entry: &Value| chrono::DateTime::parse_from_rfc2822(entry["lastModified"].as_str()?).ok();
    let older_than_a_child =
        |folder: &Value| sample.iter().any(|entry| parent(entry) == name(folder) && time(entry) > time(folder));
    if sample.iter().any(older_than_a_child) {
        report.noted("A folder's time does not follow its children", &tables, true);
    } else {
        report.untried("A folder's time does not follow its children", "folder that is older than a child");
    }

    let has_sibling = |entry: &&Value| sample.iter().filter(|other| parent(other) == parent(entry)).count() > 1;
    let Some(folder) = sample.iter().find(has_sibling).map(parent) else {
        report.untried("Paging and beginFrom", "folder with two entries");
        return Ok(sample);
    };
    let whole = onelake.list(workspace, &folder, false, &some).await?;
    let first = onelake.list(workspace, &folder, false, &[("maxResults", "1")]).await?;
    let token = first.header("x-ms-continuation");
    report.relied_on("A short page carries x-ms-continuation", &first, token.is_some());
    if let Some(token) = token {
        let rest = onelake.list(workspace, &folder, false, &[("continuation", token), some[0]]).await?;
        let joined = [first.names(), rest.names()].concat();
        let in_step = rest.status == 200 && joined.iter().zip(whole.names()).all(|(paged, listed)| *paged == listed);
        report.relied_on("A continuation goes on where its page ended", &rest, in_step);
    }
    if let Some(second) = whole.names().get(1) {
        let from = ("beginFrom", second.rsplit('/').next().unwrap_or(second));
        let reply = onelake.list(workspace, &folder, false, &[from, some[0]]).await?;
        report.noted("beginFrom starts a listing at that name", &reply, reply.names().first() == Some(second));
    }
    Ok(sample)
}

async fn reads(onelake: &Service, workspace: &str, sample: &[Value], report: &mut Report) -> Result<()> {
    let read = async |entry: &Value, headers: &[(&str, &str)]| {
        onelake.ask(Method::GET, &format!("{workspace}/{}", name(entry)), &[], headers).await
    };
    let first_byte = ("range", "bytes=0-0");
    match sample.iter().find(|entry| !is_folder(entry) && is_empty(entry)) {
        Some(empty) => {
            let reply = read(empty, &[first_byte]).await?;
            report.noted("A range of an empty file is 416", &reply, reply.status == 416);
        }
        None => report.untried("A range of an empty file is 416", "empty file"),
    }
    let Some(file) = sample.iter().find(|entry| !is_folder(entry) && !is_empty(entry)) else {
        report.untried("How files are read", "file");
        return Ok(());
    };
    let etag = format!("\"{}\"", file["etag"].as_str().unwrap_or_default().trim_matches('"'));

    let reply = onelake.head(&format!("{workspace}/{}", name(file))).await?;
    report.relied_on("HEAD gives the listed ETag, in quotes", &reply, reply.header("etag") == Some(&etag));
    report.relied_on("HEAD tells a file from a folder", &reply, reply.header("x-ms-resource-type") == Some("file"));
    let reply = read(file, &[first_byte, ("if-match", &etag)]).await?;
    report.relied_on("A range with the listed ETag is 206", &reply, reply.status == 206);
    let reply = read(file, &[first_byte, ("if-match", "\"0x0\"")]).await?;
    report.relied_on("A read with another ETag is 412", &reply, reply.status == 412);
    let reply = read(file, &[("range", "bytes=-1")]).await?;
    report.noted("A suffix range is not served", &reply, reply.status != 206);
    let reply = onelake.list(workspace, name(file), false, &[]).await?;
    report.noted("Listing a file returns that file", &reply, reply.names() == [name(file)]);

    let (folder, own_name) = name(file).rsplit_once('/').unwrap_or_default();
    match [own_name.to_uppercase(), own_name.to_lowercase()].into_iter().find(|other| other != own_name) {
        Some(other) => {
            let reply = onelake.head(&format!("{workspace}/{folder}/{other}")).await?;
            report.relied_on("Paths are case-sensitive", &reply, reply.header("etag") != Some(&etag));
        }
        None => report.untried("Paths are case-sensitive", "name with a letter"),
    }
    Ok(())
}

async fn discovery(fabric: &Service, onelake: &Service, lakehouse: &Lakehouse, report: &mut Report) -> Result<()> {
    let Lakehouse { workspace_id: workspace, id, .. } = lakehouse;
    let reply = fabric.get(&format!("workspaces/{workspace}")).await?;
    let has_endpoint = reply.body["oneLakeEndpoints"]["dfsEndpoint"].is_string();
    report.noted("A workspace names its OneLake endpoints", &reply, has_endpoint);
    let reply = fabric.get(&format!("workspaces/{workspace}/lakehouses")).await?;
    let has_properties = reply.body["value"][0]["properties"]["oneLakeTablesPath"].is_string();
    report.relied_on("Listed lakehouses carry their properties", &reply, has_properties);

    let reply = fabric.get(&format!("workspaces/{workspace}/items/{id}/shortcuts")).await?;
    report.relied_on("Shortcuts can be listed", &reply, reply.body["value"].is_array());
    let shortcut = &reply.body["value"][0];
    let Some((folder, link)) = shortcut["path"].as_str().zip(shortcut["name"].as_str()) else {
        report.untried("A shortcut is listed as a folder", "shortcut");
        return Ok(());
    };
    let folder = format!("{id}/{}", folder.trim_matches('/'));
    let reply = onelake.list(workspace, &folder, false, &[]).await?;
    let listed = reply.paths().iter().any(|entry| is_folder(entry) && name(entry) == format!("{folder}/{link}"));
    report.noted("A shortcut is listed as a folder", &reply, listed);
    Ok(())
}
