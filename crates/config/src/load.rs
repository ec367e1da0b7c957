//! Lays the file, the variables and the flags over the defaults, in that order.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::endpoints::parse_endpoint;
use crate::file::{self, Entry};
use crate::keys::{self, KEYS, NEEDLESS, VARIABLE_PREFIX};
use crate::value::{Raw, Value};
use crate::{ConfigArgs, ConfigError, Endpoints, Origin, Secret, Settings, Sources, WriteMode};

pub const FILE_NAME: &str = "local-spark.toml";

#[derive(Clone, Debug)]
pub struct Loaded {
    pub settings: Settings,
    pub warnings: Vec<String>,
    pub sources: Sources,
}

/// All that loading takes from the process.
#[derive(Clone, Default)]
pub struct Environment {
    pub working_dir: PathBuf,
    pub home: Option<PathBuf>,
    pub variables: BTreeMap<String, String>,
}

impl Environment {
    pub fn current() -> Result<Self, ConfigError> {
        let mut variables = BTreeMap::new();
        for (name, value) in std::env::vars_os() {
            let Some(name) = name.to_str().filter(|name| name.starts_with(VARIABLE_PREFIX)) else { continue };
            let not_text = |_| ConfigError::Syntax {
                origin: Origin::Variable(name.to_owned()),
                problem: "its value is not UTF-8".to_owned(),
            };
            variables.insert(name.to_owned(), value.into_string().map_err(not_text)?);
        }
        let working_dir = std::env::current_dir().map_err(ConfigError::WorkingDirectory)?;
        Ok(Self { working_dir, home: std::env::home_dir(), variables })
    }

    fn get(&self, suffix: &str) -> Option<&str> {
        self.variables.get(&format!("{VARIABLE_PREFIX}{suffix}")).map(|value| value.trim())
    }

    fn non_empty(&self, suffix: &str) -> Option<&str> {
        self.get(suffix).filter(|value| !value.is_empty())
    }
}

pub(crate) fn load(args: &ConfigArgs, environment: &Environment) -> Result<Loaded, ConfigError> {
    let file = find_file(args, environment)?;
    let project_dir = file.as_deref().and_then(Path::parent).unwrap_or(&environment.working_dir).to_owned();
    let mut settings = Settings { project_dir: project_dir.clone(), ..Settings::default() };
    settings.runtime.state_root = environment.home.as_ref().unwrap_or(&project_dir).join(".local-spark");
    settings.endpoints = endpoints(environment)?;

    let sources = Sources { file: file.clone(), ..Sources::default() };
    let mut loaded = Loaded { settings, warnings: variable_warnings(environment), sources };
    if let Some(path) = &file {
        loaded.apply(file::read(path)?, &project_dir, environment)?;
    }
    loaded.apply(variable_entries(environment), &environment.working_dir, environment)?;
    loaded.apply(args.entries()?, &environment.working_dir, environment)?;
    loaded.finish()?;
    Ok(loaded)
}

fn find_file(args: &ConfigArgs, environment: &Environment) -> Result<Option<PathBuf>, ConfigError> {
    let (named, origin) = match (&args.config, environment.get("CONFIG")) {
        _ if args.no_config => return Ok(None),
        (Some(path), _) => (path.to_string_lossy().into_owned(), Origin::Flag("--config")),
        (None, Some(text)) if text.is_empty() || text.eq_ignore_ascii_case("none") => return Ok(None),
        (None, Some(text)) => (text.to_owned(), variable("CONFIG")),
        (None, None) => {
            return Ok(environment.working_dir.ancestors().map(|dir| dir.join(FILE_NAME)).find(|path| path.is_file()));
        }
    };
    let value = Value { raw: &Raw::Text(named), base: &environment.working_dir, home: environment.home.as_deref() };
    match value.path() {
        Ok(path) if path.exists() => Ok(Some(path)),
        Ok(path) => Err(ConfigError::Syntax { origin, problem: format!("there is no config file {}", path.display()) }),
        Err(problem) => Err(ConfigError::Syntax { origin, problem }),
    }
}

fn variable(suffix: &str) -> Origin {
    Origin::Variable(format!("{VARIABLE_PREFIX}{suffix}"))
}

fn variable_entries(environment: &Environment) -> Vec<Entry> {
    let entries = KEYS.iter().filter_map(|key| {
        let suffix = key.variable?;
        let text = environment.get(suffix).filter(|text| key.takes_empty || !text.is_empty())?;
        Some(Entry { name: key.name.to_owned(), raw: Raw::Text(text.to_owned()), origin: variable(suffix) })
    });
    // Where both variables are set, the id wins.
    let has_id = environment.non_empty("WORKSPACE_ID").is_some();
    entries.filter(|entry| !(has_id && entry.name == "workspace.name")).collect()
}

/// Only near misses are reported: other `LOCAL_SPARK_` variables are the kernel's, or a host program's.
fn variable_warnings(environment: &Environment) -> Vec<String> {
    let warning = |name: &String| {
        needless(name).or_else(|| {
            let suffix = name.strip_prefix(VARIABLE_PREFIX)?;
            let meant = keys::nearest(suffix, KEYS.iter().filter_map(|key| key.variable))?;
            (meant != suffix)
                .then(|| format!("unknown variable {name} is ignored; did you mean {VARIABLE_PREFIX}{meant}?"))
        })
    };
    environment.variables.keys().filter_map(warning).collect()
}

fn needless(name: &str) -> Option<String> {
    let (name, reason) = NEEDLESS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
    Some(format!("{name} has no effect and can be removed: {reason}"))
}

fn endpoints(environment: &Environment) -> Result<Endpoints, ConfigError> {
    let token = environment.non_empty("TOKEN").map(Secret::new);
    let endpoint = |suffix| {
        let parsed = environment.non_empty(suffix).map(|text| parse_endpoint(text, token.is_some()));
        parsed.transpose().map_err(|problem| ConfigError::Syntax { origin: variable(suffix), problem })
    };
    let (onelake, fabric) = (endpoint("ONELAKE_ENDPOINT")?, endpoint("FABRIC_ENDPOINT")?);
    Ok(Endpoints { onelake, fabric, token, host_tokens: None })
}

impl Loaded {
    /// Applies one layer: the file, the variables or the flags.
    fn apply(&mut self, entries: Vec<Entry>, base: &Path, environment: &Environment) -> Result<(), ConfigError> {
        let mut layer: BTreeMap<&'static str, Origin> = BTreeMap::new();
        for Entry { name, raw, origin } in entries {
            let invalid =
                |key: &str, problem| ConfigError::Invalid { key: key.into(), origin: origin.clone(), problem };
            let Some(key) = keys::find(&name) else {
                let suggestion = keys::suggest(&name);
                if matches!(origin, Origin::Flag(_)) {
                    return Err(invalid(&name, format!("there is no such setting{suggestion}")));
                }
                let unknown = || format!("unknown key {name} ({origin}) is ignored{suggestion}");
                self.warnings.push(needless(&name).unwrap_or_else(unknown));
                continue;
            };
            if let Some(earlier) = layer.insert(key.name, origin.clone()) {
                return Err(invalid(key.name, format!("it is also set by {earlier}; keep one")));
            }
            let value = Value { raw: &raw, base, home: environment.home.as_deref() };
            (key.set)(&mut self.settings, &value).map_err(|problem| invalid(key.name, problem))?;
        }
        self.choose_workspace(&layer)?;
        self.sources.origins.extend(layer);
        Ok(())
    }

    /// A layer that names a workspace replaces whichever one the layers below it chose.
    fn choose_workspace(&mut self, layer: &BTreeMap<&'static str, Origin>) -> Result<(), ConfigError> {
        let workspace = &mut self.settings.workspace;
        let by_name = layer.get("workspace.name").filter(|_| workspace.name.is_some());
        let by_id = layer.get("workspace.id").filter(|_| workspace.id.is_some());
        let replaced = match (by_name, by_id) {
            (None, None) => return Ok(()),
            (Some(name), Some(id)) => {
                let problem = format!("workspace.name is set too ({name}); keep one of the two");
                return Err(ConfigError::Invalid { key: "workspace.id".into(), origin: id.clone(), problem });
            }
            (Some(_), None) => {
                workspace.id = None;
                "workspace.id"
            }
            (None, Some(_)) => {
                workspace.name = None;
                "workspace.name"
            }
        };
        self.sources.origins.remove(replaced);
        if !layer.contains_key("workspace.path") {
            workspace.path = None;
            self.sources.origins.remove("workspace.path");
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<(), ConfigError> {
        let runtime = &mut self.settings.runtime;
        runtime.query_timeout = runtime.query_timeout.filter(|timeout| !timeout.is_zero());
        runtime.profile = runtime.profile.as_deref().map(str::to_lowercase);
        match self.sources.origins.get("runtime.as_of") {
            Some(origin) if runtime.as_of.is_some() && runtime.write_mode == WriteMode::Writethrough => {
                let problem = "tables are live in writethrough and cannot be pinned in the past; use sandbox".into();
                Err(ConfigError::Invalid { key: "runtime.as_of".into(), origin: origin.clone(), problem })
            }
            _ => Ok(()),
        }
    }
}
