//! What the system's table of mounts says about a folder. It answers without touching the mount, which may be dead.

use std::path::{Path, PathBuf};

use lsm_config::WriteMode;

/// Our mounts show as `lsm:<write mode>:<sandbox folder>`.
const SOURCE_PREFIX: &str = "lsm:";

pub(crate) enum Mounted {
    Ours { writes_through: bool, sandbox_dir: PathBuf },
    Foreign,
}

/// The name under which a daemon mounts.
#[cfg(target_os = "linux")]
pub(crate) fn source_name(write_mode: WriteMode, sandbox_dir: &Path) -> String {
    // Mount options and the table each give some characters a meaning.
    const SPECIAL: &percent_encoding::AsciiSet =
        &percent_encoding::CONTROLS.add(b' ').add(b',').add(b'\\').add(b'%').add(b'#');
    let folder = sandbox_dir.to_string_lossy();
    format!("{SOURCE_PREFIX}{write_mode}:{}", percent_encoding::utf8_percent_encode(&folder, SPECIAL))
}

/// The topmost mount at exactly `mountpoint`, which must be canonical.
pub(crate) fn at(mountpoint: &Path) -> Option<Mounted> {
    let table = std::fs::read("/proc/self/mounts").ok()?;
    let escapes = [('\\', "\\134"), (' ', "\\040"), ('\t', "\\011"), ('\n', "\\012")];
    let wanted = escapes
        .iter()
        .fold(mountpoint.to_string_lossy().into_owned(), |text, (raw, escaped)| text.replace(*raw, escaped));
    let table = String::from_utf8_lossy(&table);
    let source = table.lines().rev().find_map(|line| {
        let mut fields = line.split(' ');
        fields.next().filter(|_| fields.next() == Some(&wanted))
    })?;
    Some(match source.strip_prefix(SOURCE_PREFIX).and_then(|rest| rest.split_once(':')) {
        Some((write_mode, folder)) => Mounted::Ours {
            writes_through: write_mode == WriteMode::Writethrough.to_string(),
            sandbox_dir: percent_encoding::percent_decode_str(folder).decode_utf8_lossy().into_owned().into(),
        },
        None => Mounted::Foreign,
    })
}

/// Whether `folder` leads into a writethrough mount.
pub(crate) fn writes_through(folder: &Path) -> bool {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.into());
    matches!(at(&folder), Some(Mounted::Ours { writes_through: true, .. }))
}

/// Takes the topmost mount off `mountpoint`, even if it is busy or its daemon is dead.
pub(crate) fn detach(mountpoint: &Path) -> lsm_mirror::Result<()> {
    let programs: [(&str, &[&str]); 3] =
        [("fusermount3", &["-u", "-z"]), ("fusermount", &["-u", "-z"]), ("umount", &["-l"])];
    let run = |(program, flags): (&str, &[&str])| {
        std::process::Command::new(program).args(flags).arg("--").arg(mountpoint).output()
    };
    if programs.into_iter().any(|program| run(program).is_ok_and(|output| output.status.success())) {
        return Ok(());
    }
    Err(lsm_mirror::ErrorKind::Io.because(format!("cannot unmount {0}; run: sudo umount -l {0}", mountpoint.display())))
}
