//! Reading a secret from Key Vault.

use azure_core::http::{Method, Request};
use serde_json::Value;

use super::{Azure, Service, with_path, with_query};
use crate::{ErrorKind, Result};

const KEY_VAULT: Service = Service { name: "Key Vault", scope: "https://vault.azure.net/.default" };
const DOMAIN: &str = ".vault.azure.net";

impl Azure {
    /// `vault` is a name or a URL. Only its name is used, so the token cannot be sent to another host.
    pub fn secret(&self, vault: &str, name: &str) -> Result<String> {
        let lower = vault.trim().to_lowercase();
        let host = lower.trim_start_matches("https://").trim_end_matches('/').trim_end_matches(":443");
        let vault_name = host.strip_suffix(DOMAIN).unwrap_or(host);
        let is_plain = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        if !is_plain(vault_name) {
            return Err(ErrorKind::Invalid
                .because(format!("{vault:?} is no Key Vault; give its name or https://<name>{DOMAIN}/")));
        }
        if !is_plain(name) {
            return Err(ErrorKind::Invalid
                .because(format!("{name:?} is no secret's name; those have only letters, digits and `-`")));
        }

        let base = self.other_host(&format!("{vault_name}{DOMAIN}"), [".vault", vault_name])?;
        let url = with_query(with_path(&base, ["secrets", name]), &[("api-version", "7.4")]);
        let reply = self.send(KEY_VAULT, Request::new(url, Method::Get));
        let reply = reply.map_err(|error| error.context(format_args!("secret {name} in {vault_name}")))?;
        let body: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
        body["value"]
            .as_str()
            .map(str::to_owned)
            .ok_or_else(|| ErrorKind::Io.because("Key Vault's reply holds no value"))
    }
}
