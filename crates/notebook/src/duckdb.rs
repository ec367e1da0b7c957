//! Finds the paths in DuckDB's SQL, so that they can lead into the sandbox.
//!
//! A literal is replaced. Any other path is known only once DuckDB has worked it out, so it is put inside a call of
//! `lakehouse_path(role, path)` or `lakehouse_paths(paths)`, which the kernel defines.

use std::ops::Range;

use crate::sql::{Dialect, Tokens, opening_quote};
use crate::text::pattern;

/// What DuckDB does with a text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Read,
    Write,
    /// A database, whose path may follow its type, as in `delta:PATH`.
    Attach,
    /// More SQL, as for `query`.
    Sql,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Attach => "attach",
            Self::Sql => "sql",
        }
    }
}

/// Offers `replace` each literal that DuckDB would take as a path, and puts in what it returns.
/// Other strings are data, and stay as they are.
pub fn replace_paths<E>(
    sql: &str,
    mut replace: impl FnMut(Role, &str) -> Result<Option<String>, E>,
) -> Result<String, E> {
    let mut edits = Finder::new(sql).find();
    edits.sort_by_key(|(place, _)| (place.start, place.end));
    let (mut rewritten, mut copied) = (String::new(), 0);
    for (place, edit) in edits {
        // Only SQL that DuckDB will refuse has two paths in one place.
        let Some(kept) = sql.get(copied..place.start) else { continue };
        let new = match edit {
            Edit::Insert(text) => Some(text),
            Edit::Literal(role, old) => replace(role, &old)?.map(|new| format!("'{}'", new.replace('\'', "''"))),
        };
        if let Some(new) = new {
            rewritten.extend([kept, &new]);
            copied = place.end;
        }
    }
    Ok(rewritten + &sql[copied..])
}

enum Edit {
    Insert(String),
    Literal(Role, String),
}

struct Finder<'a> {
    tokens: Vec<(usize, &'a str)>,
    /// For an opening bracket, the token after its partner. For any other token, the next.
    after: Vec<usize>,
    edits: Vec<(Range<usize>, Edit)>,
}

impl<'a> Finder<'a> {
    fn new(sql: &'a str) -> Self {
        let tokens: Vec<_> = Tokens::new(sql, Dialect::DuckDb).collect();
        let (mut after, mut open) = (Vec::new(), Vec::new());
        for (index, (_, token)) in tokens.iter().enumerate() {
            after.push(index + 1);
            if matches!(*token, "(" | "[" | "{") {
                after[index] = tokens.len();
                open.push(index);
            } else if let Some(partner) = open.pop_if(|_| matches!(*token, ")" | "]" | "}")) {
                after[partner] = index + 1;
            }
        }
        Self { tokens, after, edits: Vec::new() }
    }

    fn find(mut self) -> Vec<(Range<usize>, Edit)> {
        let ends_from =
            pattern!(r"(?i)\A(select|where|group|having|order|limit|qualify|window|values|set|returning|;)\z");
        let before_table = pattern!(r"(?i)\A(join|using|lateral|call|describe|summarize|show|(un)?pivot)\z");
        // For each open bracket, whether a comma there leads to another table.
        let mut in_from = vec![false];
        for index in 0..self.tokens.len() {
            let (token, before) = (self.text(index), |count| index.checked_sub(count).map_or("", |at| self.text(at)));
            let is = |text: &str, word| text.eq_ignore_ascii_case(word);
            let starts_statement = matches!(before(1), "" | ";")
                || is(before(1), "analyze")
                || (is(before(1), "as") && is(before(3), "prepare"));
            let is_from = is(before(1), "from") && !is(before(2), "distinct");
            let depth = in_from.len() - 1;
            in_from[depth] = (in_from[depth] || is_from) && !ends_from.is_match(token);
            let is_table = is_from || before_table.is_match(before(1)) || (before(1) == "," && in_from[depth]);

            if starts_statement {
                self.statement(index);
            } else if self.text(index + 1) == "(" && (is_table || matches!(before(1), "(" | ".")) {
                self.call(index, before(1) == ".");
            } else if is_table {
                self.literal(index, Role::Read);
            }
            match token {
                "(" | "[" | "{" => in_from.push(false),
                ")" | "]" | "}" if depth > 0 => in_from.truncate(depth),
                _ => {}
            }
        }
        self.edits
    }

    fn statement(&mut self, verb: usize) {
        match self.text(verb).to_ascii_lowercase().as_str() {
            "attach" => {
                let modifier = pattern!(r"(?i)\A(or|replace|database|if|not|exists)\z");
                let start = self.seek(verb + 1, |at| !modifier.is_match(self.text(at)));
                let follows_value = |at: usize| pattern!(r#"['")?$]\z"#).is_match(self.text(at - 1));
                let opens_options = |at: usize| at > start && self.text(at) == "(" && follows_value(at);
                let end = self.seek(start, |at| self.text(at).eq_ignore_ascii_case("as") || opens_options(at));
                self.path(start..end, Role::Attach);
            }
            "copy" => {
                let direction = self.seek(verb + 1, |at| pattern!(r"(?i)\A(from|to)\z").is_match(self.text(at)));
                let role = if self.text(direction).eq_ignore_ascii_case("to") { Role::Write } else { Role::Read };
                let start = direction + 1;
                match self.text(start) {
                    "(" => self.path(start..self.after[start], role),
                    "?" => self.path(start..start + 1, role),
                    "$" => self.path(start..start + 2, role),
                    // `find` sees to the literal after FROM.
                    _ if role == Role::Write => self.literal(start, role),
                    _ => {}
                }
            }
            "export" => self.literal(verb + 2, Role::Write),
            "import" => self.literal(verb + 2, Role::Read),
            _ => {}
        }
    }

    fn call(&mut self, function: usize, is_qualified: bool) {
        let name = self.text(function).trim_matches('"').to_ascii_lowercase();
        let takes_list = pattern!(
            r"\A(read_(csv|json|ndjson|parquet|text|blob|avro|duckdb)(_objects)?(_auto)?|parquet_\w+|glob|query_table|delta_scan)\z"
        );
        let takes_one =
            pattern!(r"\A(delta_(list_files|domain_metadata)|iceberg_\w+|sniff_csv|read_xlsx|st_read|sqlite_scan)\z");
        let start = function + 2;
        let argument = || start..self.seek(start, |at| self.text(at) == ",");
        if takes_list.is_match(&name) {
            self.paths(argument());
        } else if takes_one.is_match(&name) {
            self.path(argument(), Role::Read);
        } else if name == "query" {
            self.path(argument(), Role::Sql);
        } else {
            // An extension's or the user's own, whose argument need not be text.
            if name.starts_with("read_") || name.ends_with("_scan") {
                self.literal(start, Role::Read);
            }
            return;
        }
        if name.starts_with("delta_") && !is_qualified {
            // Past the kernel's macro of that name, which takes no options.
            self.insert(self.tokens[function].0, "system.main.");
        }
    }

    fn path(&mut self, tokens: Range<usize>, role: Role) {
        if tokens.len() == 1 && unquote(self.text(tokens.start)).is_some() {
            self.literal(tokens.start, role);
        } else {
            self.wrap(tokens, &format!("(lakehouse_path('{}', ", role.name()));
        }
    }

    fn paths(&mut self, tokens: Range<usize>) {
        let is_plain = |at| matches!(self.text(at), "[" | "," | "]") || unquote(self.text(at)).is_some();
        if tokens.clone().all(is_plain) && (tokens.len() == 1 || self.text(tokens.start) == "[") {
            tokens.for_each(|at| self.literal(at, Role::Read));
        } else {
            self.wrap(tokens, "(lakehouse_paths(");
        }
    }

    fn literal(&mut self, at: usize, role: Role) {
        if let Some(value) = unquote(self.text(at)) {
            self.edits.push((self.tokens[at].0..self.end(at), Edit::Literal(role, value)));
        }
    }

    fn wrap(&mut self, tokens: Range<usize>, opening: &str) {
        if !tokens.is_empty() && tokens.end <= self.tokens.len() {
            self.insert(self.tokens[tokens.start].0, opening);
            self.insert(self.end(tokens.end - 1), "))");
        }
    }

    fn insert(&mut self, offset: usize, text: &str) {
        self.edits.push((offset..offset, Edit::Insert(text.to_owned())));
    }

    /// The first token from `at` on that is wanted, or else ends its brackets or statement. Skips inner brackets.
    fn seek(&self, mut at: usize, is_wanted: impl Fn(usize) -> bool) -> usize {
        while !matches!(self.text(at), "" | ";" | ")") && !is_wanted(at) {
            at = self.after[at];
        }
        at
    }

    fn text(&self, at: usize) -> &'a str {
        self.tokens.get(at).map_or("", |(_, text)| text)
    }

    fn end(&self, at: usize) -> usize {
        self.tokens[at].0 + self.text(at).len()
    }
}

/// A literal's text. None for other tokens, and for one with backslash escapes.
fn unquote(token: &str) -> Option<String> {
    let token = token.strip_prefix(['e', 'E']).filter(|rest| !rest.contains('\\')).unwrap_or(token);
    let quote = opening_quote(token)?;
    let inside = token[quote.len()..].strip_suffix(quote)?;
    Some(inside.replace(&quote.repeat(2), quote))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(sql: &str) -> String {
        let mark =
            |role: Role, path: &str| Ok::<_, ()>(path.starts_with("u:").then(|| format!("{}:{path}", role.name())));
        replace_paths(sql, mark).unwrap()
    }

    #[test]
    fn literals_that_are_paths_are_replaced() {
        for (sql, expected) in [
            ("from 'u:a', \"u:b\" join $x$u:it's$x$", "from 'read:u:a', 'read:u:b' join 'read:u:it''s'"),
            ("FROM read_csv(['u:a', E'u:b'], nullstr='u:c')", "FROM read_csv(['read:u:a', 'read:u:b'], nullstr='u:c')"),
            (
                "copy (from 'u:a') to 'u:b'; copy t from 'u:c'",
                "copy (from 'read:u:a') to 'write:u:b'; copy t from 'read:u:c'",
            ),
            ("attach if not exists 'u:a' (type delta)", "attach if not exists 'attach:u:a' (type delta)"),
            ("from delta_scan('u:a', version=1)", "from system.main.delta_scan('read:u:a', version=1)"),
        ] {
            assert_eq!(marked(sql), expected);
        }
    }

    #[test]
    fn other_paths_are_left_to_the_kernels_functions() {
        for (sql, expected) in [
            ("from glob(f(a, 'u:') || ?, x)", "from glob((lakehouse_paths(f(a, 'u:') || ?)), x)"),
            ("copy t to $1 (header)", "copy t to (lakehouse_path('write', $1)) (header)"),
            ("attach 'u:' || f(x) (type delta)", "attach (lakehouse_path('attach', 'u:' || f(x))) (type delta)"),
            ("from query(?)", "from query((lakehouse_path('sql', ?)))"),
        ] {
            assert_eq!(marked(sql), expected);
        }
    }

    #[test]
    fn data_stays_as_it_is() {
        for sql in [
            "select 'u:a', attach, a is distinct from 'u:b', 'u:c' from t where a in (1, 'u:d') order by 1, 'u:e'",
            "create table query(a int); insert into query(a) values (1), ('u:a'); set variable v to 'u:b'",
            "select $$ from 'u:a' $$, E'\\' from ''u:b' from read_mine(1) where a glob (b) -- from 'u:c'",
        ] {
            assert_eq!(marked(sql), sql);
        }
    }
}
