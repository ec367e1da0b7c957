//! Cuts the JVM's account of a failure down to what its reader can act on.

use crate::text::{pattern, suggest_by};

/// Exceptions that only say that something below them failed.
const WRAPPER: &str = r"Job aborted|Exception thrown in awaitResult|An error occurred while calling|ExecutionException";

/// The failure and its root cause, without stack frames or query plans.
pub fn cause(report: &str) -> String {
    // A failed task is reported twice: once by the executor and once by the driver.
    let report = report.split("\nDriver stacktrace:").next().unwrap_or(report);
    let report = report.split("\nJVM stacktrace:").next().unwrap_or(report);
    let messages: Vec<String> = report.split("\nCaused by: ").map(message).filter(|text| !text.is_empty()).collect();
    let mut telling = messages.iter().filter(|text| !pattern!(WRAPPER).is_match(text));
    match (telling.next(), telling.next_back()) {
        (Some(first), Some(root)) if !first.contains(root.split_once(": ").map_or(root.as_str(), |(_, text)| text)) => {
            format!("{first}\nCaused by: {root}")
        }
        (Some(first), _) => first.clone(),
        (None, _) => messages.last().cloned().unwrap_or_default(),
    }
}

fn message(exception: &str) -> String {
    let end = pattern!(r"\n\s+at [\w$./<>]+\(|;\n['!]?[A-Z]\w+[ \n]|;\n~").find(exception);
    let text = &exception[..end.map_or(exception.len(), |found| found.start())];
    let preamble = pattern!(
        r"(?s)\A(?:An error occurred while calling \S+\n: )?(?:.*?Job aborted due to stage failure: .*?\(TID \d+\) \([^)]*\): )?"
    );
    let text = preamble.replace(text, "");
    pattern!(r"\A(?:[a-z]\w*\.)+([A-Z][\w$]*)").replace(text.trim(), "$1").into_owned()
}

/// The last part of the table's name, if the message says that a table was not found.
pub fn missing_table(message: &str) -> Option<String> {
    let name = pattern!(
        r"\[(?:TABLE_OR_VIEW_NOT_FOUND|DELTA_MISSING_DELTA_TABLE|DELTA_TABLE_NOT_FOUND)\][^`]*(?:`[^`]+`\.)*`([^`]+)`"
    );
    Some(name.captures(message)?[1].to_owned())
}

/// A sentence naming those of the dotted names in `tables` whose last part is near `missing`, or nothing.
pub fn suggest_tables(missing: &str, tables: &[String]) -> String {
    suggest_by(missing, tables.iter().map(String::as_str), |table| table.rsplit('.').next().unwrap_or(table))
}
