//! Bearer tokens: Entra's client-credentials route, and the check that every other service makes.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;

use crate::Mode;
use crate::reply::{Failure, Outcome, Reply};
use crate::request::{Request, Service};
use crate::world::World;

/// Each issued token's scope and expiry.
#[derive(Default)]
pub struct Tokens(Mutex<HashMap<String, (String, Instant)>>);

fn issue(world: &World, scope: &str) -> String {
    let token = format!("issued-{}", uuid::Uuid::new_v4().simple());
    let expiry = Instant::now() + Duration::from_secs(world.options().token_lifetime_s);
    world.tokens.0.lock().insert(token.clone(), (scope.into(), expiry));
    world.record.update(|stats| stats.tokens_issued += 1);
    token
}

pub fn serve(world: &World, request: &Request) -> Outcome {
    if request.method != "POST" || !request.path.ends_with("/oauth2/v2.0/token") {
        return Err(Failure::not_found("invalid_request"));
    }
    let body = request.body.concat();
    let form: HashMap<_, _> = url::form_urlencoded::parse(&body).collect();
    let field = |name: &str| form.get(name).map_or("", AsRef::as_ref);
    if field("grant_type") != "client_credentials" || !field("scope").ends_with("/.default") {
        return Err(Failure::new(400, "invalid_request", "Expected client_credentials and a /.default scope."));
    }
    let options = world.options();
    let proves_identity = [field("client_secret"), field("client_assertion")].contains(&options.client_secret.as_str());
    if options.mode == Mode::RefuseSignIn || !proves_identity {
        return Err(Failure::new(401, "invalid_client", "AADSTS7000215: Invalid client secret provided."));
    }
    Ok(Reply::new(200).json(&json!({
        "token_type": "Bearer",
        "expires_in": options.token_lifetime_s,
        "ext_expires_in": options.token_lifetime_s,
        "access_token": issue(world, field("scope")),
    })))
}

pub fn check(world: &World, request: &Request) -> Outcome<()> {
    let needed = match request.service {
        Service::Dfs | Service::Blob => "https://storage.azure.com/.default",
        Service::Fabric => "https://api.fabric.microsoft.com/.default",
        Service::Vault => "https://vault.azure.net/.default",
        Service::Entra => return Ok(()),
    };
    let options = world.options();
    let accepted = match request.header("authorization").and_then(|value| value.strip_prefix("Bearer ")) {
        Some(token) if token == options.token => true,
        Some(token) => {
            world.tokens.0.lock().get(token).is_some_and(|(scope, expiry)| scope == needed && Instant::now() < *expiry)
        }
        // rclone sends no token over plain HTTP, so any signature stands for one.
        None => request.service == Service::Blob && request.query("sig").is_some(),
    };
    if accepted && options.mode != Mode::RefuseSignIn {
        return Ok(());
    }
    world.record.update(|stats| stats.tokens_refused += 1);
    Err(Failure::new(401, "Unauthorized", "The bearer token is missing, expired, or for another audience."))
}
