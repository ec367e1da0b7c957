//! Results as compact text. Whatever is cut says so, and how to get the rest.

mod log;
mod table;

pub(crate) use log::{last_lines, last_lines_of};
pub use table::render_table;
pub(crate) use table::{Rows, aligned, one_line, plain};

/// Keeps both ends of a long text, since the start says what it is and the end how it went.
pub(crate) fn abridge(text: &str, most_bytes: usize, how_to_get_more: &str) -> String {
    if text.len() <= most_bytes {
        return text.to_owned();
    }
    let head = &text[..text.floor_char_boundary(most_bytes / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - most_bytes / 2)..];
    format!("{head}\n[… output cut to {most_bytes} bytes; {how_to_get_more} …]\n{tail}")
}

/// `1 table`, `2 tables`.
pub(crate) fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// To the millisecond, as results give their times.
pub(crate) fn seconds(time: std::time::Duration) -> f64 {
    time.as_millis() as f64 / 1000.0
}

pub(crate) fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}

/// Enough names to recognise a list by; the rest are counted.
pub(crate) fn some_of<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 20;
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(SHOWN).map(|name| name.as_ref().to_owned()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The parts that hold something, one below the other.
pub(crate) fn stack<T: AsRef<str>>(parts: impl IntoIterator<Item = T>) -> String {
    let parts = parts.into_iter().map(|part| part.as_ref().trim_end().to_owned());
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn abridging_keeps_both_ends_and_whole_characters() {
        let cut = abridge(&format!("start{}end", "é".repeat(100)), 21, "ask");
        assert_eq!(cut, "startéé\n[… output cut to 21 bytes; ask …]\néééend");
        assert_eq!(abridge("short", 21, "ask"), "short");
    }
}
