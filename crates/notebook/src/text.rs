//! Files as text, and names as people mistype them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::{Error, Result};

/// Eight times the 32 MB that Fabric allows a notebook, which leaves room for saved outputs.
const MAX_FILE_BYTES: u64 = 256 << 20;

/// Low enough for two slips in a short name, high enough to leave unrelated names out.
const MIN_SIMILARITY: f64 = 0.6;

/// Reads a UTF-8 file, without its byte order mark.
pub fn read(path: &Path) -> Result<String> {
    let unreadable = |cause| Error::Unreadable { path: path.to_owned(), cause };
    let mut file = File::open(path).map_err(unreadable)?;
    if file.metadata().map_err(unreadable)?.len() > MAX_FILE_BYTES {
        let limit = MAX_FILE_BYTES >> 20;
        return Err(Error::Invalid(format!("{} is larger than {limit} MiB: clear its outputs", path.display())));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(unreadable)?;
    match String::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => Ok(without_bom(&text).to_owned()),
        _ => Err(Error::Invalid(format!("{} is not UTF-8 text: save it as UTF-8", path.display()))),
    }
}

pub fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// Drops a byte order mark, and ends every line with `\n`.
pub fn normalize(text: &str) -> String {
    without_bom(text).replace("\r\n", "\n").replace('\r', "\n")
}

/// " Did you mean …?" with up to three of `known`, or nothing if none is near.
pub fn suggest<'a>(wanted: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    suggest_by(wanted, known, |name| name)
}

/// The same, comparing only the `part` of each known name.
pub fn suggest_by<'a>(wanted: &str, known: impl IntoIterator<Item = &'a str>, part: fn(&str) -> &str) -> String {
    let wanted = wanted.to_lowercase();
    let similarity = |name: &str| strsim::normalized_damerau_levenshtein(&wanted, &part(name).to_lowercase());
    let mut near: Vec<_> =
        known.into_iter().map(|name| (similarity(name), name)).filter(|(score, _)| *score >= MIN_SIMILARITY).collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    near.dedup();
    let names: Vec<_> = near.iter().take(3).map(|(_, name)| format!("'{name}'")).collect();
    if names.is_empty() { String::new() } else { format!(" Did you mean {}?", names.join(" or ")) }
}

/// Compiles a pattern once.
macro_rules! pattern {
    ($source:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($source).expect("the pattern is a valid literal"));
        &*PATTERN
    }};
}
pub(crate) use pattern;
