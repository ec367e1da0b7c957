//! Prompts: two routes through the tools that people take again and again.

use rmcp::ErrorData;
use rmcp::model::{GetPromptRequestParams, GetPromptResult, Prompt, PromptArgument, PromptMessage, Role};
use serde_json::json;

struct Template {
    name: &'static str,
    description: &'static str,
    argument: &'static str,
    /// `{}` stands for the argument.
    text: &'static str,
}

const TEMPLATES: [Template; 2] = [
    Template {
        name: "explore_lakehouse",
        description: "Find out what a lakehouse holds and how its tables relate",
        argument: "lakehouse",
        text: "Explore the lakehouse {} without changing anything. Use list_tables, then describe_table on the tables \
               that matter most, and run_sql for a few sample rows and to test likely keys and joins. Report what each \
               table holds, its grain, its size and freshness, how the tables join, and any data quality problem that \
               you saw.",
    },
    Template {
        name: "check_notebook",
        description: "Check a notebook in the sandbox before it goes to Fabric",
        argument: "notebook",
        text: "Check the notebook {} before it goes to Fabric. First make sure with session_info that the write mode \
               is sandbox, and stop if it is not. Run it with run_notebook, and if it fails find the cause. Then read \
               shadow_diff: did it change the tables and files that it should, and no others? Run it a second time to \
               see whether a rerun is safe, comparing with shadow_diff and the table's keys. Read the resource \
               lakehouse://fabric-differences for what a local run cannot show. Report what you found.",
    },
];

pub fn list() -> Vec<Prompt> {
    let prompt = |template: &Template| {
        let argument = PromptArgument::new(template.argument).with_required(true);
        Prompt::new(template.name, Some(template.description), Some(vec![argument]))
    };
    TEMPLATES.iter().map(prompt).collect()
}

pub fn get(request: &GetPromptRequestParams) -> Result<GetPromptResult, ErrorData> {
    let invalid = |message: String| ErrorData::invalid_params(message, None);
    let template = TEMPLATES.iter().find(|template| template.name == request.name);
    let template = template.ok_or_else(|| invalid(format!("there is no prompt {}", request.name)))?;
    let value = request.arguments.as_ref().and_then(|arguments| arguments.get(template.argument)?.as_str());
    let value = value.ok_or_else(|| invalid(format!("{} needs the argument {}", template.name, template.argument)))?;
    let text = template.text.replacen("{}", &json!(value).to_string(), 1);
    Ok(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text)]).with_description(template.description))
}
