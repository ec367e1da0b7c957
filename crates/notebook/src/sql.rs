//! Just enough SQL to split statements and to find the paths in them.

use serde::Serialize;

use crate::text::pattern;

#[derive(Debug, PartialEq, Serialize)]
pub struct Statement<'a> {
    pub text: &'a str,
    /// How many lines of the input come before it.
    pub line_offset: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    /// A backslash escapes in a string, and backticks quote names.
    Spark,
    DuckDb,
}

/// A word, a quoted text with its quotes, or one other character. Spaces and comments are left out.
struct Tokens<'a> {
    sql: &'a str,
    at: usize,
    dialect: Dialect,
}

impl<'a> Iterator for Tokens<'a> {
    /// The token's offset and text.
    type Item = (usize, &'a str);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (start, rest) = (self.at, &self.sql[self.at..]);
            let first = rest.chars().next()?;
            let is_spark = self.dialect == Dialect::Spark;
            let is_word = |c: char| c.is_alphanumeric() || c == '_';
            let (length, is_token) = match (first, rest.as_bytes().get(1)) {
                ('-', Some(b'-')) => (rest.find('\n').unwrap_or(rest.len()), false),
                // A comment that never ends is kept, so that Spark reports it.
                ('/', Some(b'*')) => comment_length(rest).map_or((rest.len(), true), |length| (length, false)),
                ('\'' | '"', _) => (quoted_length(rest, is_spark), true),
                ('`', _) if is_spark => (quoted_length(rest, false), true),
                ('r' | 'R', Some(b'\'' | b'"')) if is_spark => (1 + quoted_length(&rest[1..], false), true),
                _ if is_word(first) => (rest.find(|c| !is_word(c)).unwrap_or(rest.len()), true),
                _ => (first.len_utf8(), !first.is_whitespace()),
            };
            self.at += length;
            if is_token {
                return Some((start, &rest[..length]));
            }
        }
    }
}

/// Comments nest in both dialects.
fn comment_length(text: &str) -> Option<usize> {
    let mut depth = 0;
    pattern!(r"/\*|\*/").find_iter(text).find_map(|mark| {
        depth += if mark.as_str() == "/*" { 1 } else { -1 };
        (depth == 0).then_some(mark.end())
    })
}

/// A doubled quote needs no case of its own: it reads as two texts side by side.
fn quoted_length(text: &str, backslash_escapes: bool) -> usize {
    let bytes = text.as_bytes();
    let mut at = 1;
    while at < bytes.len() {
        if bytes[at] == bytes[0] {
            return at + 1;
        }
        at += if backslash_escapes && bytes[at] == b'\\' { 2 } else { 1 };
    }
    bytes.len()
}

/// The Spark SQL statements in `sql`, without their semicolons or the comments around them.
pub fn split(sql: &str) -> Vec<Statement<'_>> {
    let mut statements = Vec::new();
    let (mut line_offset, mut counted) = (0, 0);
    let mut tokens = Tokens { sql, at: 0, dialect: Dialect::Spark };
    while let Some((start, first)) = tokens.find(|(_, token)| *token != ";") {
        // A Spark 4 script holds semicolons of its own, and nothing may follow it.
        let is_script = first.eq_ignore_ascii_case("begin");
        let rest = tokens.by_ref().take_while(|(_, token)| is_script || *token != ";");
        let (at, last) = rest.filter(|(_, token)| *token != ";").last().unwrap_or((start, first));
        line_offset += sql[counted..start].matches('\n').count();
        counted = start;
        statements.push(Statement { text: &sql[start..at + last.len()], line_offset });
    }
    statements
}

/// Offers `replace` each quoted text that DuckDB would take as a path, and puts in what it returns.
/// Other strings are data, and stay as they are.
pub fn replace_duckdb_paths<E>(
    sql: &str,
    mut replace: impl FnMut(&str) -> Result<Option<String>, E>,
) -> Result<String, E> {
    let keyword = pattern!(r"(?i)\A(from|join|to|attach|database|describe|summarize)\z");
    let reader = pattern!(r"(?i)\A(read_\w+|\w+_scan|parquet_\w+|glob|sniff_csv|st_read)\z");
    let tokens: Vec<_> = Tokens { sql, at: 0, dialect: Dialect::DuckDb }.collect();
    let (mut rewritten, mut copied) = (String::new(), 0);
    let (mut in_list, mut index) = (false, 0);
    while let Some(&(start, token)) = tokens.get(index) {
        let before = |count: usize| index.checked_sub(count).map_or("", |at| tokens[at].1);
        let is_first_argument = before(1) == "(" && reader.is_match(before(2));
        let follows_keyword = keyword.is_match(before(1)) && !before(2).eq_ignore_ascii_case("distinct");
        in_list = if token == "[" { is_first_argument } else { in_list && token != "]" };
        index += 1;
        let Some(quote) = ["'", "\""].into_iter().find(|quote| token.starts_with(quote)) else { continue };
        let mut end = start + token.len();
        while let Some((_, joined)) = tokens.get(index).filter(|(at, next)| *at == end && next.starts_with(quote)) {
            end += joined.len();
            index += 1;
        }
        let doubled = quote.repeat(2);
        if (is_first_argument || in_list || follows_keyword)
            && let Some(path) = sql[start + 1..end].strip_suffix(quote)
            && let Some(path) = replace(&path.replace(&doubled, quote))?
        {
            rewritten.extend([&sql[copied..start], quote, &path.replace(quote, &doubled), quote]);
            copied = end;
        }
    }
    Ok(rewritten + &sql[copied..])
}
