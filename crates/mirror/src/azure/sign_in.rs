//! Tokens: where they come from, and when they are renewed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use azure_core::credentials::{AccessToken, Secret, TokenCredential};
use azure_core::http::{ClientOptions, Transport};
use azure_identity as identity;
use lsm_config::{HostTokens, Settings};
use parking_lot::Mutex;

use crate::{ErrorKind, Result, http, tasks};

/// Renewal starts this long before expiry, or half-way through a shorter life.
const RENEW_AHEAD: Duration = Duration::from_secs(300);
/// An answer this fresh is not asked for again, so that a burst of refused requests runs `az` once.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(1);
/// Azure's library waits for `az` without end, and every request waits with it. A cold `az` can take 20 s.
const LONGEST_ASK: Duration = Duration::from_secs(60);

pub enum Credential {
    /// `LOCAL_SPARK_TOKEN`, for every scope.
    Fixed(Secret),
    /// A host program's endpoint.
    Host(HostTokens),
    /// The user's own sign-in.
    Ambient { tenant: Option<String>, managed_identity: bool },
    /// Any credential of Azure's SDK, for programs that embed the mirror.
    Custom(Arc<dyn TokenCredential>),
}

impl Credential {
    pub fn from_settings(settings: &Settings) -> Self {
        match (&settings.endpoints.host_tokens, &settings.endpoints.token) {
            (Some(host), _) => Self::Host(host.clone()),
            (None, Some(token)) => Self::Fixed(Secret::new(token.expose().to_owned())),
            (None, None) => Self::Ambient {
                tenant: settings.workspace.tenant.clone(),
                managed_identity: settings.workspace.managed_identity,
            },
        }
    }

    /// What to do when Azure refuses its tokens.
    pub(super) fn remedy(&self) -> &'static str {
        match self {
            Self::Fixed(_) => "check that LOCAL_SPARK_TOKEN is current, or unset it to use `az login`",
            Self::Host(_) => "sign in again in the program that started this one",
            Self::Ambient { managed_identity: true, .. } => "check that this machine has a managed identity",
            Self::Ambient { .. }
                if variable("AZURE_CLIENT_SECRET").or(variable("AZURE_FEDERATED_TOKEN_FILE")).is_some() =>
            {
                "check AZURE_TENANT_ID, AZURE_CLIENT_ID and the secret or token file"
            }
            Self::Ambient { .. } | Self::Custom(_) => {
                "run `az login` (with --tenant if the workspace is in another tenant) and try again; no restart is needed"
            }
        }
    }

    async fn ask(&self, scope: &str) -> Result<AccessToken, String> {
        let sources = match self {
            Self::Fixed(token) => return Ok(AccessToken::new(token.clone(), (SystemTime::now() + RENEW_AHEAD).into())),
            Self::Host(host) => return ask_host(host, scope).await,
            Self::Ambient { tenant, managed_identity } => ambient_sources(tenant.clone(), *managed_identity)?,
            Self::Custom(source) => vec![source.clone()],
        };
        let mut reasons = Vec::new();
        for source in sources {
            match source.get_token(&[scope], None).await {
                Ok(token) => return Ok(token),
                Err(error) => reasons.push(reason(&error.to_string()).to_owned()),
            }
        }
        Err(reasons.join("; "))
    }
}

/// The line of a failure that says what is wrong. `az` prints warnings before it.
fn reason(failure: &str) -> &str {
    failure.lines().find(|line| line.contains("ERROR")).or(failure.lines().next()).unwrap_or_default()
}

async fn ask_host(host: &HostTokens, scope: &str) -> Result<AccessToken, String> {
    let client = http::azure_client(true).map_err(|error| error.message)?;
    let request = client.get(super::with_query(host.url.clone(), &[("scope", scope)]));
    let reply =
        async { request.header("X-Token-Secret", host.secret.expose()).send().await?.error_for_status()?.text().await };
    let token =
        reply.await.map_err(|error| format!("the host's token endpoint failed: {}", http::root_cause(&error)))?;
    // The endpoint gives no expiry, so it is asked again soon.
    Ok(AccessToken::new(token.trim().to_owned(), (SystemTime::now() + RENEW_AHEAD).into()))
}

/// Built anew for each token, because these credentials would hand back a cached token that Azure just refused.
fn ambient_sources(tenant: Option<String>, managed_identity: bool) -> Result<Vec<Arc<dyn TokenCredential>>, String> {
    // The metadata address of a managed identity must not go through a proxy.
    let client = http::azure_client(managed_identity).map_err(|error| error.message)?;
    let client_options = ClientOptions { transport: Some(Transport::new(Arc::new(client))), ..Default::default() };
    let tenant_id = tenant.or(variable("AZURE_TENANT_ID"));
    let client_id = variable("AZURE_CLIENT_ID");

    let sources: Vec<azure_core::Result<Arc<dyn TokenCredential>>> = if managed_identity {
        let user_assigned_id = client_id.map(identity::UserAssignedId::ClientId);
        let options = identity::ManagedIdentityCredentialOptions { user_assigned_id, client_options };
        vec![identity::ManagedIdentityCredential::new(Some(options)).map(|source| source as _)]
    } else if let Some(secret) = variable("AZURE_CLIENT_SECRET") {
        let (tenant_id, client_id) =
            tenant_id.zip(client_id).ok_or("AZURE_CLIENT_SECRET is set without AZURE_TENANT_ID and AZURE_CLIENT_ID")?;
        let options = identity::ClientSecretCredentialOptions { client_options };
        vec![
            identity::ClientSecretCredential::new(&tenant_id, client_id, secret.into(), Some(options))
                .map(|source| source as _),
        ]
    } else if variable("AZURE_FEDERATED_TOKEN_FILE").is_some() {
        let credential_options = identity::ClientAssertionCredentialOptions { client_options };
        let options = identity::WorkloadIdentityCredentialOptions {
            credential_options,
            client_id,
            tenant_id,
            token_file_path: None,
        };
        vec![identity::WorkloadIdentityCredential::new(Some(options)).map(|source| source as _)]
    } else if variable("AZURE_CLIENT_CERTIFICATE_PATH").is_some() {
        // Falling back to `az` here would silently act as someone else.
        return Err("AZURE_CLIENT_CERTIFICATE_PATH is not supported; unset it and give the certificate to \
                    `az login --service-principal`"
            .into());
    } else {
        let az = identity::AzureCliCredentialOptions { tenant_id: tenant_id.clone(), ..Default::default() };
        let azd = identity::AzureDeveloperCliCredentialOptions { tenant_id, ..Default::default() };
        vec![
            identity::AzureCliCredential::new(Some(az)).map(|source| source as _),
            identity::AzureDeveloperCliCredential::new(Some(azd)).map(|source| source as _),
        ]
    };
    sources.into_iter().map(|source| source.map_err(|error| error.to_string())).collect()
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

#[derive(Default)]
struct Held {
    token: Option<AccessToken>,
    /// On the wall clock, which unlike `Instant` runs on while a laptop sleeps.
    renew_at: Option<SystemTime>,
    asked_at: Option<Instant>,
    failure: String,
}

pub(super) struct Tokens {
    pub credential: Credential,
    patience: Duration,
    by_scope: Mutex<HashMap<String, Arc<Mutex<Held>>>>,
}

impl Tokens {
    pub fn new(credential: Credential) -> Self {
        Self { credential, patience: LONGEST_ASK, by_scope: Mutex::default() }
    }

    /// A token for `scope`. `refused` is one that Azure turned down, which is replaced if it is still the current one.
    pub fn get(&self, scope: &str, refused: Option<&Secret>) -> Result<Secret> {
        let held = self.by_scope.lock().entry(scope.to_owned()).or_default().clone();
        let mut held = held.lock();
        let now = SystemTime::now();
        let was_refused = refused.is_some() && held.token.as_ref().map(|held| &held.token) == refused;
        let due = was_refused || held.renew_at.is_none_or(|at| now >= at);
        let expired = held.token.as_ref().is_some_and(|token| token.expires_on <= now);
        if due && (expired || held.asked_at.is_none_or(|at| at.elapsed() >= ASK_AGAIN_AFTER)) {
            let answer =
                tasks::block_on(async { tokio::time::timeout(self.patience, self.credential.ask(scope)).await });
            match answer.unwrap_or_else(|_| Err(format!("no answer came within {:?}", self.patience))) {
                Ok(token) => held.token = Some(token),
                // A token that is merely due stays in use.
                Err(reason) => {
                    held.failure = reason;
                    held.token.take_if(|_| expired || was_refused);
                }
            }
            // After a failure too, so that requests do not queue behind one failing `az` after another.
            held.renew_at = held.token.as_ref().map(|token| {
                let expires = SystemTime::from(token.expires_on);
                expires - RENEW_AHEAD.min(expires.duration_since(now).unwrap_or_default() / 2)
            });
            held.asked_at = Some(Instant::now());
        }
        held.token.as_ref().map(|held| held.token.clone()).ok_or_else(|| {
            ErrorKind::SignIn.because(format!(
                "cannot sign in to Azure ({}); {}",
                held.failure,
                self.credential.remedy()
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use azure_core::credentials::TokenRequestOptions;

    use super::*;

    /// Gives one token, and then hangs.
    #[derive(Debug, Default)]
    struct Stuck(AtomicU32);

    #[async_trait::async_trait]
    impl TokenCredential for Stuck {
        async fn get_token(&self, _: &[&str], _: Option<TokenRequestOptions<'_>>) -> azure_core::Result<AccessToken> {
            if self.0.fetch_add(1, Ordering::Relaxed) > 0 {
                std::future::pending::<()>().await;
            }
            Ok(AccessToken::new("first", (SystemTime::now() + RENEW_AHEAD).into()))
        }
    }

    #[test]
    fn a_source_that_hangs_is_given_up_and_left_alone_while_its_token_lasts() {
        let source = Arc::new(Stuck::default());
        let tokens = Tokens { patience: Duration::from_millis(10), ..Tokens::new(Credential::Custom(source.clone())) };
        let token = tokens.get("scope", None).unwrap();
        let held = tokens.by_scope.lock()["scope"].clone();
        held.lock().renew_at = None;
        for _ in 0..3 {
            held.lock().asked_at = None;
            assert_eq!(tokens.get("scope", None).unwrap(), token);
        }
        assert_eq!(source.0.load(Ordering::Relaxed), 2);
        held.lock().asked_at = None;
        assert!(tokens.get("scope", Some(&token)).unwrap_err().message.contains("no answer"));
    }

    #[test]
    fn a_warning_of_az_does_not_hide_its_error() {
        assert_eq!(reason("failed. WARNING: an update is out\nERROR: AADSTS50076\nmore"), "ERROR: AADSTS50076");
    }
}
