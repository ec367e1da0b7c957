//! Paths, URLs and table names, on a folder workspace that has a file outside its lakehouses.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use lsm_config::Settings;
use lsm_mirror::sandbox::Sandbox;
use lsm_mirror::{Credential, LakePath, Location, Mirror, Purpose};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

const OUTSIDE: &str = "outside";
const INSIDE: &str = "inside";

static MIRROR: LazyLock<Arc<Mirror>> = LazyLock::new(|| {
    // libFuzzer exits without dropping anything, so scripts/fuzz clears the temporary folder.
    let root: PathBuf = tempfile::tempdir().unwrap().keep();
    let commit = "_delta_log/00000000000000000000.json";
    for (path, text) in [
        ("f".to_owned(), OUTSIDE),
        ("W/f".to_owned(), OUTSIDE),
        (format!("W/{commit}"), OUTSIDE),
        ("W/A.Lakehouse/Files/f".to_owned(), INSIDE),
        (format!("W/A.Lakehouse/Tables/t/{commit}"), INSIDE),
        (format!("W/A.Lakehouse/Tables/t.`u/{commit}"), INSIDE),
        (format!("W/B b.Lakehouse/Tables/dbo/t/{commit}"), INSIDE),
        (format!("W/B b.Lakehouse/Tables/s/É/{commit}"), INSIDE),
    ] {
        fs::create_dir_all(root.join(&path).parent().unwrap()).unwrap();
        fs::write(root.join(path), text).unwrap();
    }
    let mut settings = Settings::default();
    settings.workspace.path = Some(root.join("W"));
    settings.workspace.id = Some("11111111-1111-1111-1111-111111111111".into());
    settings.lakehouses.default = Some("A".into());
    settings.runtime.state_root = root.join("state");
    let sandbox = Sandbox::claim(&settings, false).unwrap();
    Mirror::open(&settings, sandbox, Purpose::Mount, Credential::Fixed("unused".into())).unwrap()
});

pub fn check(text: &str) {
    let mirror = &*MIRROR;
    match mirror.locate(text) {
        Ok(Location::Lake(path)) => {
            if !text.starts_with('/') && !text.contains("://") {
                assert_eq!(path.root(), mirror.path("Files").unwrap().root(), "a relative path stays in its lakehouse");
            }
            place(mirror, &path);
        }
        Ok(Location::Account(host)) => account(&host),
        _ => {}
    }
    let outcome = |query| mirror.locate(&format!("https://{text}{query}")).map_err(|error| error.message);
    assert_eq!(outcome("?sig=secret"), outcome(""), "a signature reaches no path and no message");
    if let Ok(table) = mirror.locate_table(text, true) {
        place(mirror, &mirror.path(&table.url).unwrap());
        if !table.parts.is_empty() {
            let quoted: Vec<_> = table.parts.iter().map(|part| format!("`{}`", part.replace('`', "``"))).collect();
            assert_eq!(mirror.locate_table(&quoted.join("."), false).unwrap().url, table.url, "its name finds it");
        }
    }
}

fn place(mirror: &Mirror, path: &LakePath) {
    assert!(path.as_str().split('/').all(|name| !matches!(name, "" | "." | "..") && !name.contains('\0')));
    let (owner, volume, rest) = path.parts();
    if !path.is_onelake() {
        account(owner);
    }
    assert_eq!(&mirror.path(&path.url()).unwrap(), path, "its URL leads back to it");
    if path.is_onelake() {
        let rest = utf8_percent_encode(rest, NON_ALPHANUMERIC);
        let url = format!("https://onelake.dfs.fabric.microsoft.com/{owner}/{volume}/{rest}");
        assert_eq!(&mirror.path(&url).unwrap(), path, "its HTTPS URL leads back to it");
    }
    if let Ok(mounted) = mirror.mount_path(path) {
        assert_eq!(&mirror.path(&format!("/lakehouse/{mounted}")).unwrap(), path, "its place on the mount is its own");
    }
    if let Ok(file) = mirror.file(path) {
        assert_eq!(mirror.read(&file, 0, 100).unwrap(), INSIDE.as_bytes(), "no path leaves the lakehouses");
    }
}

/// Tokens go to this host.
fn account(host: &str) {
    let name = host.strip_suffix(".dfs.core.windows.net").unwrap();
    assert!(!name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric()));
}
