//! What a kernel's process starts with: its own `/lakehouse`, and no way to sign in to Azure.

#[cfg(target_os = "linux")]
mod namespace;

use std::path::{Path, PathBuf};
use std::process::Command;

use lsm_config::WriteMode;
use lsm_mirror::{ErrorKind, Result, sandbox};

use crate::api::{DAEMON_FILE_VARIABLE, Info, PresenterKind};
use crate::{directory, mount_table};

pub const LAKEHOUSE: &str = if cfg!(windows) { r"C:\lakehouse" } else { "/lakehouse" };

/// Besides `AZURE_*`, the variables through which Azure's libraries find an identity.
const SIGN_IN_VARIABLES: [&str; 4] = ["IDENTITY_ENDPOINT", "IDENTITY_HEADER", "MSI_ENDPOINT", "MSI_SECRET"];

/// Prepares the command that starts a kernel. Call it last, after the working directory is set.
///
/// Returns a notice for the user when the kernel's `/lakehouse` cannot be the daemon's mount.
pub fn prepare(command: &mut Command, info: &Info, daemon_file: &Path) -> Result<Option<String>> {
    prepare_with(command, info, daemon_file, true)
}

/// As [`prepare`], for a process that is running already: it can take the command's variables, but no namespace.
pub fn prepare_in_place(command: &mut Command, info: &Info, daemon_file: &Path) -> Result<Option<String>> {
    prepare_with(command, info, daemon_file, false)
}

#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn prepare_with(command: &mut Command, info: &Info, daemon_file: &Path, is_new: bool) -> Result<Option<String>> {
    command.env(DAEMON_FILE_VARIABLE, daemon_file).env_remove("LOCAL_SPARK_TOKEN");
    if cfg!(windows) {
        // As on Fabric, for files and for the pipes of the programs that a cell starts.
        command.env("PYTHONUTF8", "1");
    }
    if info.write_mode != WriteMode::Writethrough {
        hide_sign_in(command, &info.sandbox_dir);
    }

    let Some(mountpoint) = &info.mountpoint else { return Ok(None) };
    if mountpoint == Path::new(LAKEHOUSE) {
        return Ok(None);
    }
    #[cfg(target_os = "linux")]
    if is_new && namespace::give_private_lakehouse(command, mountpoint, &info.sandbox_dir.join("root"))? {
        return Ok(None);
    }
    if info.write_mode != WriteMode::Writethrough && writes_through(Path::new(LAKEHOUSE)) {
        return Err(ErrorKind::NotPermitted.because(
            "/lakehouse is another lsm-mount's writethrough mount, and this process can have no private one, so a cell \
             could change OneLake; run `lsm-mount --unmount` first",
        ));
    }
    if info.presenter == PresenterKind::Projfs {
        return Ok(Some(format!(
            "{LAKEHOUSE} is in use or holds other files, so Python's own file calls find /lakehouse but other programs \
             must use {}",
            mountpoint.display()
        )));
    }
    Ok((info.presenter == PresenterKind::Fuse).then(|| {
        format!(
            "this system allows no private /lakehouse, so Python's own file calls find it but other programs must use \
             {}; to fix that, run once: sudo install -d -o \"$USER\" /lakehouse",
            mountpoint.display()
        )
    }))
}

fn writes_through(mountpoint: &Path) -> bool {
    let is_for_writethrough = |home: PathBuf| home.ends_with(sandbox::laid_out(Path::new(""), WriteMode::Writethrough));
    mount_table::writes_through(mountpoint) || directory::home_of(mountpoint).is_some_and(is_for_writethrough)
}

fn hide_sign_in(command: &mut Command, sandbox_dir: &Path) {
    let inherited = std::env::vars_os().map(|(name, _)| name);
    let names: Vec<_> = inherited.chain(command.get_envs().map(|(name, _)| name.to_owned())).collect();
    for name in names {
        let upper = name.to_string_lossy().to_ascii_uppercase();
        if upper.starts_with("AZURE_") || SIGN_IN_VARIABLES.contains(&upper.as_str()) {
            command.env_remove(name);
        }
    }
    // Keeps `DefaultAzureCredential` from a managed identity, PowerShell and the editor.
    command.env("AZURE_TOKEN_CREDENTIALS", "AzureCliCredential");
    // `az` and `azd` look for the user's sign-in in these folders.
    let signed_out = sandbox_dir.join("signed-out");
    command.env("AZURE_CONFIG_DIR", signed_out.join("az")).env("AZD_CONFIG_DIR", signed_out.join("azd"));
}
