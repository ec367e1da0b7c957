//! Key Vault's Get Secret, from the files `.vault/<vault>/<secret>`.

use std::fs;

use serde_json::json;

use crate::Operation;
use crate::location::segments;
use crate::reply::{Failure, Outcome, Reply};
use crate::request::Request;
use crate::world::World;

pub fn serve(world: &World, request: &Request) -> Outcome {
    let segments = segments(&request.path)?;
    let (Operation::Secret, [_, vault, "secrets", name] | [_, vault, "secrets", name, _]) =
        (request.operation(), &segments[..])
    else {
        return Err(Failure::unsupported());
    };
    request.required::<String>("api-version")?;
    let value = fs::read_to_string(world.root.join(".vault").join(vault).join(name))
        .map_err(|_| Failure::new(404, "SecretNotFound", format!("The secret {name} is not in this key vault.")))?;
    Ok(Reply::new(200).json(&json!({
        "value": value,
        "id": format!("https://{vault}.vault.azure.net/secrets/{name}/1"),
        "attributes": {"enabled": true, "created": 0, "updated": 0},
    })))
}
