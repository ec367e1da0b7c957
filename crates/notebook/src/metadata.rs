//! The metadata that both formats share.

use serde_json::Value;

use crate::{Environment, Lakehouse, Language, Notebook};

/// A string that is there and not empty. Fabric writes `""` and the all-zero GUID for "none".
pub fn text<'a>(metadata: &'a Value, pointer: &str) -> Option<&'a str> {
    let text = metadata.pointer(pointer)?.as_str()?;
    (!text.is_empty() && text != "00000000-0000-0000-0000-000000000000").then_some(text)
}

pub fn is_frozen(cell: &Value) -> bool {
    ["/frozen", "/run_control/frozen"].iter().filter_map(|pointer| cell.pointer(pointer)).any(|flag| match flag {
        Value::String(word) => word.eq_ignore_ascii_case("true"),
        other => other == true,
    })
}

/// Takes a notebook's own metadata into it. Returns the language of its cells, if the kernel decides that.
pub fn apply(notebook: &mut Notebook, metadata: &Value) -> Option<Language> {
    // Older exports say `trident` where newer ones say `dependencies`.
    let field = |name: &str| {
        let under = |parent: &&str| text(metadata, &format!("/{parent}/{name}"));
        ["dependencies", "trident"].iter().find_map(under).map(str::to_owned)
    };
    let lakehouse = Lakehouse {
        name: field("lakehouse/default_lakehouse_name"),
        id: field("lakehouse/default_lakehouse"),
        workspace_id: field("lakehouse/default_lakehouse_workspace_id"),
    };
    notebook.lakehouse = (lakehouse.name.is_some() || lakehouse.id.is_some()).then_some(lakehouse);
    notebook.environment =
        field("environment/environmentId").map(|id| Environment { id, workspace_id: field("environment/workspaceId") });

    let kernel = ["/kernel_info/name", "/microsoft/language_group", "/kernelspec/name"]
        .iter()
        .find_map(|pointer| text(metadata, pointer))
        .map(str::to_ascii_lowercase);
    notebook.python_only = matches!(kernel.as_deref(), Some("jupyter" | "jupyter_python"));
    (kernel.as_deref() == Some("sqldatawarehouse")).then_some(Language::TSql)
}
