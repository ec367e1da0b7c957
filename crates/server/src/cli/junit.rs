//! The JUnit XML report that CI systems show.

use std::time::Duration;

use crate::outcome::Outcome;

pub struct Case {
    pub name: String,
    pub elapsed: Duration,
    pub outcome: Outcome,
}

pub fn report(cases: &[Case]) -> String {
    let case = |Case { name, elapsed, outcome }: &Case| {
        let failure = outcome.error.as_ref().map(|error| {
            let summary = escape(error.message.lines().last().unwrap_or_default());
            format!("<failure message=\"{summary}\">{}</failure>", escape(&error.message))
        });
        format!(
            "<testcase classname=\"notebooks\" name=\"{}\" time=\"{:.3}\">{}<system-out>{}</system-out></testcase>\n",
            escape(name),
            elapsed.as_secs_f64(),
            failure.unwrap_or_default(),
            escape(&outcome.text)
        )
    };
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n\
         <testsuite name=\"notebooks\" tests=\"{}\" failures=\"{}\" time=\"{:.3}\">\n{}</testsuite>\n</testsuites>\n",
        cases.len(),
        cases.iter().filter(|case| case.outcome.error.is_some()).count(),
        cases.iter().map(|case| case.elapsed).sum::<Duration>().as_secs_f64(),
        cases.iter().map(case).collect::<String>()
    )
}

/// XML cannot hold most control characters, even escaped.
fn escape(text: &str) -> String {
    let forbidden =
        |c: char| (c.is_control() && !matches!(c, '\n' | '\r' | '\t')) || matches!(c, '\u{fffe}' | '\u{ffff}');
    let text = text.replace(forbidden, "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
