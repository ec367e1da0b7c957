//! How a lakehouse's names are spelled on Windows. Each spelling stands for exactly one name.
//!
//! A character that Windows forbids moves to U+F000 and up, as in WSL and Cygwin. Names that differ only in case get
//! a mark before their extension.

const SHIFT: u32 = 0xF000;
/// Comes before a character of the shifted range that stands for itself. No name holds the NUL that it would be.
const LITERAL: char = '\u{F000}';
const MARK: &str = "~case-";
const MARK_DIGITS: usize = 8;

/// Whether a relative path means the same on this system's disk.
pub fn fits_on_disk(relative: &str) -> bool {
    !relative.split('/').any(|name| name == ".." || (cfg!(windows) && is_forbidden(name)))
}

pub fn is_forbidden(name: &str) -> bool {
    name.char_indices().any(|(at, letter)| must_shift(name, at, letter))
}

/// The spelling of a name that no other in its folder equals but for case.
pub fn plain(name: &str) -> String {
    let escaped = escape(name);
    // One that looks marked is marked again, so that taking a mark off is always right.
    if is_marked(&escaped) { mark(&escaped) } else { escaped }
}

/// The spelling of a name that another equals but for case.
pub fn marked(name: &str) -> String {
    mark(&escape(name))
}

pub fn is_marked(spelling: &str) -> bool {
    unmark(spelling).is_some()
}

/// How the marked spellings of `name` begin.
pub fn marked_start(name: &str) -> String {
    [split_extension(&escape(name)).0, MARK].concat()
}

/// `None` if no name is spelled so.
pub fn decode(spelling: &str) -> Option<String> {
    let escaped = unmark(spelling).unwrap_or_else(|| spelling.to_owned());
    let (mut name, mut letters) = (String::new(), escaped.chars());
    while let Some(letter) = letters.next() {
        name.push(match letter {
            LITERAL => letters.next()?,
            _ if is_shifted(letter) => char::from_u32(u32::from(letter) - SHIFT)?,
            _ => letter,
        });
    }
    (escape(&name) == escaped).then_some(name)
}

fn escape(name: &str) -> String {
    let mut escaped = String::with_capacity(name.len());
    for (at, letter) in name.char_indices() {
        if must_shift(name, at, letter) {
            escaped.extend(char::from_u32(SHIFT + u32::from(letter)));
        } else {
            escaped.extend(is_shifted(letter).then_some(LITERAL).into_iter().chain([letter]));
        }
    }
    escaped
}

fn is_shifted(letter: char) -> bool {
    (SHIFT..SHIFT + 0x80).contains(&u32::from(letter))
}

fn must_shift(name: &str, at: usize, letter: char) -> bool {
    matches!(letter, '\0'..='\x1f' | '"' | '*' | ':' | '<' | '>' | '?' | '\\' | '|')
        || (matches!(letter, '.' | ' ') && at + 1 == name.len())
        || (at == 0 && is_device(name))
}

fn is_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).trim_end_matches(' ').to_ascii_uppercase();
    let port = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
    matches!(&*stem, "CON" | "PRN" | "AUX" | "NUL" | "CONIN$" | "CONOUT$")
        || port.is_some_and(|port| port.chars().count() == 1 && "0123456789¹²³".contains(port))
}

fn mark(escaped: &str) -> String {
    let (stem, extension) = split_extension(escaped);
    let digest = uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, escaped.as_bytes()).simple().to_string();
    format!("{stem}{MARK}{}{extension}", &digest[..MARK_DIGITS])
}

fn unmark(spelling: &str) -> Option<String> {
    let (stem, extension) = split_extension(spelling);
    let escaped = [stem.rsplit_once(MARK)?.0, extension].concat();
    (mark(&escaped) == spelling).then_some(escaped)
}

fn split_extension(name: &str) -> (&str, &str) {
    name.split_at(name.rfind('.').filter(|&at| at > 0).unwrap_or(name.len()))
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn ordinary_names_stay_as_they_are() {
        for name in ["a.csv", ".hidden", "date=2024-01-01 10%3A00", "Größe ~case-1.txt", "console.log", "COM10"] {
            assert_eq!((plain(name), decode(name)), (name.to_owned(), Some(name.to_owned())));
        }
    }

    #[test]
    fn every_spelling_is_allowed_and_leads_back_to_its_name() {
        let parts = ["a", "A", ".", " ", ":", "\\", "?", "\n", "nul", "COM¹", "\u{F03A}", "\u{F000}", "é", MARK];
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..5000 {
            let name: String = (0..random.random_range(1..5)).map(|_| *parts.choose(&mut random).unwrap()).collect();
            for name in [marked(&name), name] {
                for spelling in [plain(&name), marked(&name)] {
                    assert!(!is_forbidden(&spelling), "{spelling:?}");
                    assert_eq!(decode(&spelling).as_ref(), Some(&name), "{spelling:?}");
                }
            }
        }
    }

    #[test]
    fn a_second_spelling_of_a_name_is_refused() {
        assert_eq!(["\u{F061}", "\u{F02F}", "\u{F000}a", "nul"].map(decode), [None, None, None, None]);
        assert_ne!(marked("a.csv").to_uppercase(), marked("A.csv").to_uppercase());
    }
}
