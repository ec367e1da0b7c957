#![allow(clippy::unwrap_used)]

use std::fs;
use std::time::Duration;

use lsm_config::{ConfigArgs, Environment, FilesMode, KEYS, Loaded, WriteMode, parse_time};
use tempfile::TempDir;

const ID: &str = "0a1b2c3d-0000-4000-8000-00000000abcd";
const EXAMPLE: &str = include_str!("../../../local-spark.example.toml");

/// A project with a config file, and a working directory two levels below it.
struct Project {
    dir: TempDir,
    environment: Environment,
    args: ConfigArgs,
}

impl Project {
    fn new(file: impl AsRef<[u8]>) -> Self {
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join("local-spark.toml"), file).unwrap();
        let environment = Environment {
            working_dir: dir.path().join("a/b"),
            home: Some(dir.path().join("home")),
            ..Environment::default()
        };
        Self { dir, environment, args: ConfigArgs::default() }
    }

    fn with(mut self, suffix: &str, value: &str) -> Self {
        self.environment.variables.insert(format!("LOCAL_SPARK_{suffix}"), value.to_owned());
        self
    }

    fn load(&self) -> Loaded {
        self.args.load_in(&self.environment).unwrap()
    }

    fn error(&self) -> String {
        self.args.load_in(&self.environment).unwrap_err().to_string()
    }
}

#[track_caller]
fn assert_mentions(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} should mention {parts:?}");
}

#[test]
fn defaults_are_safe() {
    let project = Project::new("");
    let settings = project.load().settings;
    assert_eq!(settings.runtime.write_mode, WriteMode::Sandbox);
    assert_eq!(settings.files.mode, FilesMode::Lazy);
    assert_eq!(settings.cache.max_size, 20 << 30);
    assert_eq!(settings.project_dir, project.dir.path());
    assert_eq!(settings.runtime.state_root, project.dir.path().join("home/.local-spark"));
    assert!(!settings.workspace.managed_identity);
}

#[test]
fn text_pasted_from_a_page_is_explained() {
    assert_mentions(&Project::new("```toml\n[workspace]\n```").error(), &["line 1", "Markdown fence"]);
    assert_mentions(&Project::new("[workspace]\nname\u{a0}= 'a'").error(), &["line 2", "no-break"]);
    assert_mentions(&Project::new("[workspace]\nname = \u{201c}a\u{201d}").error(), &["line 2", "curly quotes"]);
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let mut project =
        Project::new("[lakehouses]\ndefault = 'file'\n[runtime]\nsandbox = 'file'\ndefault_sql_limit = 7")
            .with("DEFAULT_LAKEHOUSE", "variable")
            .with("SANDBOX", "variable");
    project.args.sandbox = Some("flag".into());
    project.args.set = vec!["cache.listing_ttl=0.5".into()];
    let Loaded { settings, sources, .. } = project.load();
    assert_eq!(settings.runtime.default_sql_limit, 7);
    assert_eq!(settings.lakehouses.default.as_deref(), Some("variable"));
    assert_eq!(settings.runtime.sandbox.as_deref(), Some("flag"));
    assert_eq!(settings.cache.listing_ttl, Duration::from_millis(500));
    assert_mentions(&sources.to_string(), &["local-spark.toml", "runtime.sandbox from the flag --sandbox"]);
}

#[test]
fn the_file_can_be_switched_off_or_named() {
    let file = "[workspace]\nname = 'W'";
    for off in ["none", "NONE", ""] {
        assert_eq!(Project::new(file).with("CONFIG", off).load().settings.workspace.name, None);
    }
    let mut project = Project::new(file).with("CONFIG", "missing.toml");
    let missing = "a/b/missing.toml".replace('/', std::path::MAIN_SEPARATOR_STR);
    assert_mentions(&project.error(), &["LOCAL_SPARK_CONFIG", &missing]);
    project.args.config = Some(project.dir.path().join("local-spark.toml"));
    assert_eq!(project.load().settings.workspace.name.as_deref(), Some("W"));
}

#[test]
fn a_higher_layer_replaces_the_workspace() {
    let workspace =
        Project::new("[workspace]\nname = 'W'\npath = 'x'").with("WORKSPACE_ID", ID).load().settings.workspace;
    assert_eq!((workspace.name, workspace.id.as_deref(), workspace.path), (None, Some(ID), None));

    let workspace = Project::new("").with("WORKSPACE_NAME", "W").with("WORKSPACE_ID", ID).load().settings.workspace;
    assert_eq!((workspace.name, workspace.id.as_deref()), (None, Some(ID)));

    let both = Project::new(format!("[workspace]\nname = 'W'\nid = '{ID}'"));
    assert_mentions(&both.error(), &["workspace.id", "line 3", "line 2", "keep one"]);
}

#[test]
fn paths_start_where_they_were_written() {
    let project = Project::new("[notebooks]\nroot = 'nb'\n[runtime]\nstate_root = '~/s'").with("JARS", "x.jar, y.jar");
    let (settings, root) = (project.load().settings, project.dir.path());
    assert_eq!(settings.notebooks.root, Some(root.join("nb")));
    assert_eq!(settings.runtime.state_root, root.join("home/s"));
    assert_eq!(settings.spark.jars, [root.join("a/b/x.jar"), root.join("a/b/y.jar")]);
}

#[test]
fn errors_name_the_key_the_origin_and_the_fix() {
    let file = |text| Project::new(text).error();
    assert_mentions(&file("\n[runtime]\nwrite_mode = 'rw'"), &["runtime.write_mode", "line 3", "sandbox, readonly"]);
    assert_mentions(&file("[runtime]\nsandbox = '../x'"), &["runtime.sandbox", "letters"]);
    assert_mentions(&file("[cache]\nmax_size = 20"), &["cache.max_size", "20GiB"]);
    assert_mentions(&file("[cache]\nlisting_ttl = 1e18"), &["cache.listing_ttl", "up to a year"]);
    assert_mentions(&file("[runtime]\njava_home = \"C:\\Java\""), &["line 2", "single quotes"]);
    assert_mentions(&file("[runtime]\nstate_root = \"C:\\temp\""), &["line 2", "single quotes"]);
    assert_mentions(&file("[runtime]\nas_of = 2026-01-01\nwrite_mode = 'writethrough'"), &["as_of", "live"]);
    assert_mentions(&file("[runtime]\noffline = true\nOffline = false"), &["runtime.offline", "keep one"]);
    assert_mentions(&Project::new(b"\xff\xfe[\0").error(), &["save it again as UTF-8"]);
    assert_mentions(&Project::new(format!("a = {}", "[".repeat(100_000))).error(), &["not valid TOML"]);
    let variable = Project::new("").with("SQL_LIMIT", "0").error();
    assert_mentions(&variable, &["runtime.default_sql_limit", "LOCAL_SPARK_SQL_LIMIT", "above 0"]);
}

#[test]
fn unknown_and_needless_keys_warn() {
    let project = Project::new("sandbox = 'x'\n[runtime]\nwrite_mod = 'readonly'\ntoken_jar_path = 'a.jar'");
    let warnings = project.with("WRITEMODE", "readonly").with("DAEMON_FILE", "x").load().warnings;
    assert_eq!(warnings.len(), 4, "{warnings:?}");
    let expected = ["line 3", "mean runtime.write_mode", "mean runtime.sandbox", "no effect", "LOCAL_SPARK_WRITE_MODE"];
    assert_mentions(&warnings.join("\n"), &expected);
}

#[test]
fn a_file_as_people_save_it_reads_the_same() {
    let file = "\u{feff}[Runtime]\r\nWrite-Mode = 'Read-Only'\r\nOFFLINE = 'Yes'\r\n[spark]\r\ndriver_memory = '4 GB'\r\n\
                [spark.extra_configs]\r\nspark.sql.caseSensitive = true\r\n'a.b' = 8\r\n";
    let Loaded { settings, warnings, .. } = Project::new(file).load();
    assert_eq!(warnings, [""; 0]);
    assert_eq!((settings.runtime.write_mode, settings.runtime.offline), (WriteMode::Readonly, true));
    assert_eq!(settings.spark.driver_memory.as_deref(), Some("4g"));
    assert_eq!(settings.spark.extra_configs["spark.sql.caseSensitive"], "true");
    assert_eq!(settings.spark.extra_configs["a.b"], "8");
}

#[test]
fn times_are_iso_and_utc_unless_zoned() {
    for text in ["2026-05-13T02:00:00Z", "2026-05-13 02:00", "2026-05-13T04:00+02:00", "2026-05-13 04:00:00+02:00"] {
        assert_eq!(parse_time(text).unwrap().to_rfc3339(), "2026-05-13T02:00:00+00:00", "{text}");
    }
    for ambiguous in ["01/02/2026", "01-02-26", "yesterday"] {
        assert!(parse_time(ambiguous).is_err(), "{ambiguous}");
    }
}

#[test]
fn the_sign_in_goes_only_to_microsoft() {
    let endpoint = |url| Project::new("").with("ONELAKE_ENDPOINT", url);
    endpoint("https://westus-onelake.dfs.fabric.microsoft.com").load();
    endpoint("http://127.0.0.1:1/").with("TOKEN", "t").load();
    assert_mentions(&endpoint("https://fabric.microsoft.com.example").error(), &["LOCAL_SPARK_TOKEN"]);
    assert_mentions(&endpoint("http://127.0.0.1:1/").error(), &["LOCAL_SPARK_TOKEN"]);
    assert_mentions(&endpoint("http://lake.example").with("TOKEN", "t").error(), &["only on loopback"]);
}

#[test]
fn secrets_stay_out_of_messages() {
    let loaded = Project::new("").with("TOKEN", "hunter2").load();
    let bad_url = Project::new("").with("FABRIC_ENDPOINT", "https://me:hunter2@lake.example").error();
    let bad_line = Project::new("[spark.env]\nPASSWORD = \"hunter2").error();
    for message in [format!("{loaded:?}"), bad_url, bad_line] {
        assert!(!message.contains("hunter2"), "{message}");
    }
}

#[test]
fn the_example_shows_every_key() {
    let is_setting = |line: &&str| line.contains(" = ") && !line.starts_with("id ");
    let lines = EXAMPLE.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
    let loaded = Project::new(lines.collect::<Vec<_>>().join("\n")).load();
    assert_eq!(loaded.warnings, [""; 0]);
    let missing: Vec<_> =
        KEYS.iter().map(|key| key.name).filter(|key| !loaded.sources.origins.contains_key(key)).collect();
    assert_eq!(missing, ["workspace.id"]);
}
