//! The write policy. This is the only place that decides whether a change may leave the machine.

use lsm_config::WriteMode;

use crate::{ErrorKind, LakePath, Result};

/// Proof of `writethrough`. Every call that changes a store takes one, and only [`WritePermit::grant`] makes one.
#[derive(Clone, Copy)]
pub(crate) struct WritePermit(());

impl WritePermit {
    pub fn grant(mode: WriteMode) -> Option<Self> {
        (mode == WriteMode::Writethrough).then_some(Self(()))
    }
}

/// Whether `path` may be changed at all, locally or not.
pub(crate) fn check_mode(mode: WriteMode, path: &LakePath) -> Result<()> {
    if mode == WriteMode::Readonly {
        return Err(ErrorKind::ReadOnly.because(format!(
            "cannot change {path}: runtime.write_mode (LOCAL_SPARK_WRITE_MODE) is readonly; set it to sandbox to \
             keep changes on this machine"
        )));
    }
    Ok(())
}

/// Whether `path` may be created, replaced, renamed or removed.
pub(crate) fn check_writable(mode: WriteMode, path: &LakePath) -> Result<()> {
    check_mode(mode, path)?;
    if path.is_managed() {
        return Err(ErrorKind::NotPermitted
            .because(format!("{path} is managed by the service; change only what is inside Files or Tables")));
    }
    Ok(())
}

/// The scope of a token that a notebook may have, or `None` where it gets a token that Azure would refuse.
pub(crate) fn token_scope(mode: WriteMode, allowed: &[String], audience: &str) -> Result<Option<String>> {
    let resource = resource_of(audience)?;
    if mode != WriteMode::Writethrough {
        // Storage calls from a notebook go through the mirror, which needs no token from it.
        if resource == STORAGE
            || [".fabric.microsoft.com", ".core.windows.net"].iter().any(|end| is_storage(&resource, end))
        {
            return Ok(None);
        }
        if !allowed.iter().any(|allowed| resource_of(allowed).is_ok_and(|allowed| allowed == resource)) {
            return Err(ErrorKind::NotPermitted.because(format!(
                "a token for {audience:?} could change production, so {mode} mode withholds it; to allow it, add \
                 {audience:?} to runtime.allow_tokens (LOCAL_SPARK_ALLOW_TOKENS)"
            )));
        }
    }
    scope_of(audience).map(Some)
}

pub(crate) fn scope_of(audience: &str) -> Result<String> {
    Ok(format!("{}/.default", resource_of(audience)?))
}

/// Shaped like a JWT, since notebooks decode tokens: unsigned, for the storage audience, and valid until 2100.
pub(crate) const WORTHLESS_TOKEN: &str = "eyJhbGciOiJub25lIiwidHlwIjoiSldUIn0.eyJhdWQiOiJodHRwczovL3N0b3JhZ2UuYXp1cmUuY29tIiwiZXhwIjo0MTAyNDQ0ODAwfQ.sandbox0";

const STORAGE: &str = "https://storage.azure.com";

/// A storage account's own address is an audience for its data too.
fn is_storage(resource: &str, domain: &str) -> bool {
    resource.strip_suffix(domain).is_some_and(|host| host.ends_with(".dfs") || host.ends_with(".blob"))
}

fn resource_of(audience: &str) -> Result<String> {
    let lower = audience.trim().to_lowercase();
    Ok(match lower.trim_end_matches("/.default").trim_end_matches('/') {
        // The GUID is Azure Storage's application id.
        "storage" | "e406a681-f3d4-42a8-90b6-c2b029497af1" => STORAGE,
        "pbi" => "https://analysis.windows.net/powerbi/api",
        "keyvault" => "https://vault.azure.net",
        "kusto" => "https://kusto.kusto.windows.net",
        url if url.starts_with("https://") || url.starts_with("api://") => url,
        _ => {
            return Err(ErrorKind::Invalid
                .because(format!("{audience:?} is no audience; use storage, pbi, keyvault, kusto or a resource URL")));
        }
    }
    .to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_or_setting_gives_a_sandbox_a_storage_token() {
        for audience in ["storage", "https://Storage.azure.com/", "https://acct.dfs.core.windows.net/.default"] {
            assert_eq!(token_scope(WriteMode::Sandbox, &[audience.into()], audience).unwrap(), None);
            assert!(token_scope(WriteMode::Writethrough, &[], audience).unwrap().is_some());
        }
    }

    #[test]
    fn other_audiences_need_the_setting() {
        assert_eq!(token_scope(WriteMode::Readonly, &[], "pbi").unwrap_err().kind, ErrorKind::NotPermitted);
        let scope = token_scope(WriteMode::Sandbox, &["keyvault".into()], "https://vault.azure.net").unwrap();
        assert_eq!(scope.as_deref(), Some("https://vault.azure.net/.default"));
    }
}
