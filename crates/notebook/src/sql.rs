//! Just enough SQL to split it into tokens and statements.

use serde::Serialize;

use crate::text::pattern;

#[derive(Debug, PartialEq, Serialize)]
pub struct Statement<'a> {
    pub text: &'a str,
    /// How many lines of the input come before it.
    pub line_offset: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    /// A backslash escapes in a string, and backticks quote names.
    Spark,
    DuckDb,
}

/// A word, a quoted text with its quotes, or one other character. Spaces and comments are left out.
pub(crate) struct Tokens<'a> {
    sql: &'a str,
    at: usize,
    dialect: Dialect,
}

impl<'a> Tokens<'a> {
    pub fn new(sql: &'a str, dialect: Dialect) -> Self {
        Self { sql, at: 0, dialect }
    }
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
                ('e' | 'E', Some(b'\'')) if !is_spark => (1 + quoted_length(&rest[1..], true), true),
                ('$', _) if !is_spark => (dollar_quoted_length(rest).unwrap_or(1), true),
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

/// `'`, `"`, `$$` or `$tag$`.
pub(crate) fn opening_quote(text: &str) -> Option<&str> {
    pattern!(r#"\A('|"|\$([^\W\d]\w*)?\$)"#).find(text).map(|quote| quote.as_str())
}

fn dollar_quoted_length(text: &str) -> Option<usize> {
    let quote = opening_quote(text)?;
    Some(text[quote.len()..].find(quote).map_or(text.len(), |inside| inside + 2 * quote.len()))
}

fn quoted_length(text: &str, backslash_escapes: bool) -> usize {
    let bytes = text.as_bytes();
    let mut at = 1;
    while at < bytes.len() {
        let is_quote = bytes[at] == bytes[0];
        if is_quote && bytes.get(at + 1) != Some(&bytes[0]) {
            return at + 1;
        }
        at += if is_quote || (backslash_escapes && bytes[at] == b'\\') { 2 } else { 1 };
    }
    bytes.len()
}

/// The Spark SQL statements in `sql`, without their semicolons or the comments around them.
pub fn split(sql: &str) -> Vec<Statement<'_>> {
    let mut statements = Vec::new();
    let (mut line_offset, mut counted) = (0, 0);
    let mut tokens = Tokens::new(sql, Dialect::Spark);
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
