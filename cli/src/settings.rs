//! The configuration file and the `UNWIND_*` variables. They fill in the flags that the command line leaves out.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kube_unwind::{Cluster, default_backup_key, parse_duration, read_text};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use crate::args::{BackupArgs, Cli, Command, Global, ScopeArgs};
use crate::connection;
use crate::exit::Error;

/// A variable that begins like this is meant as a setting. Kubernetes gives pods others, for Services named `unwind-…`.
const MEANT_FOR_US: [&str; 7] =
    ["UNWIND_BACKUP", "UNWIND_NO_", "UNWIND_PROTECT", "UNWIND_HOLD", "UNWIND_RULE", "UNWIND_TIMEOUT", "UNWIND_YES"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    defaults: Option<Settings>,
    contexts: Option<BTreeMap<String, Option<Settings>>>,
}

impl File {
    fn parse(text: &str) -> Result<Self, String> {
        let options = serde_saphyr::options! { with_snippet: false };
        let file: Option<Self> = serde_saphyr::from_str_with_options(text, options)
            .map_err(|error| error.to_string().escape_debug().to_string())?;
        Ok(file.unwrap_or_default())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Settings {
    #[serde(deserialize_with = "given")]
    backup: Option<PathBuf>,
    #[serde(deserialize_with = "one_or_more")]
    backup_recipient: Vec<String>,
    #[serde(deserialize_with = "given")]
    backup_key: Option<PathBuf>,
    #[serde(deserialize_with = "given")]
    no_backup: Option<bool>,
    #[serde(deserialize_with = "given")]
    protect_data: Option<bool>,
    #[serde(deserialize_with = "given")]
    hold_volumes: Option<bool>,
    #[serde(deserialize_with = "one_or_more")]
    rules: Vec<PathBuf>,
    #[serde(deserialize_with = "duration")]
    timeout: Option<Duration>,
}

/// A key with no value is a mistake, and must not read as a protection that is off.
fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(value: D) -> Result<Option<T>, D::Error> {
    T::deserialize(value).map(Some)
}

fn one_or_more<'de, D: Deserializer<'de>, T: Deserialize<'de>>(value: D) -> Result<Vec<T>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a text, or a list of texts")]
    enum OneOrMore<T> {
        One(T),
        More(Vec<T>),
    }
    Ok(match OneOrMore::deserialize(value)? {
        OneOrMore::One(one) => vec![one],
        OneOrMore::More(more) => more,
    })
}

fn duration<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Duration>, D::Error> {
    parse_duration(&String::deserialize(value)?).map(Some).map_err(D::Error::custom)
}

impl Settings {
    fn of_variables() -> Result<Self, Error> {
        let mut settings = Self::default();
        for (name, value) in env::vars_os().filter(|(_, value)| !value.is_empty()) {
            let (name, text) = (name.to_string_lossy(), value.to_string_lossy());
            let wrong = |expected: &str| Error::Input(format!("{} {expected}", name.escape_debug()));
            let boolean = || match &*text.to_lowercase() {
                "true" | "1" => Ok(Some(true)),
                "false" | "0" => Ok(Some(false)),
                _ => Err(wrong("must be true or false")),
            };
            match &*name {
                "UNWIND_BACKUP" => settings.backup = Some(value.clone().into()),
                "UNWIND_BACKUP_RECIPIENT" => settings.backup_recipient = text.split(',').map(Into::into).collect(),
                "UNWIND_BACKUP_KEY" => settings.backup_key = Some(value.clone().into()),
                "UNWIND_NO_BACKUP" => settings.no_backup = boolean()?,
                "UNWIND_PROTECT_DATA" => settings.protect_data = boolean()?,
                "UNWIND_HOLD_VOLUMES" => settings.hold_volumes = boolean()?,
                "UNWIND_RULES" => settings.rules = env::split_paths(&value).collect(),
                "UNWIND_TIMEOUT" => {
                    settings.timeout = Some(parse_duration(&text).map_err(|_| wrong("must be a duration such as 90s"))?)
                }
                _ if MEANT_FOR_US.iter().any(|start| name.starts_with(start)) => {
                    return Err(wrong("is not a setting of unwind"));
                }
                _ => {}
            }
        }
        Ok(settings)
    }

    fn relative_to(mut self, folder: &Path) -> Self {
        let paths = self.backup.iter_mut().chain(&mut self.backup_key).chain(&mut self.rules);
        for path in paths.filter(|path| !path.to_string_lossy().contains("://")) {
            *path = match (path.strip_prefix("~"), env::home_dir()) {
                (Ok(rest), Some(home)) => home.join(rest),
                _ => folder.join(&*path),
            };
        }
        self
    }
}

fn find_file() -> Result<Option<PathBuf>, Error> {
    let Ok(path) = default_backup_key().map(|key| key.with_file_name("config.yaml")) else { return Ok(None) };
    let misnamed = path.with_extension("yml");
    if misnamed.exists() {
        return Err(Error::Input(format!("{misnamed:?} is not read; name it config.yaml")));
    }
    Ok(path.symlink_metadata().is_ok().then_some(path))
}

/// The contexts of the kubeconfig, and the one whose settings apply.
fn context_of(global: &Global) -> Result<(Vec<String>, String), Error> {
    let (known, current) = connection::settings(global)?.contexts()?;
    if let Some(file) = &global.snapshot {
        return Ok((known, Cluster::from_snapshot(file, None)?.context().to_owned()));
    }
    if global.credentials.server.is_some() && global.context.is_none() && current.is_some() {
        return Err(Error::Input("your settings depend on the context, so --server needs --context".into()));
    }
    Ok((known, current.unwrap_or_else(|| "in-cluster".into())))
}

/// Fills in the command, and returns a line for each place that has given it a setting.
pub fn fill_in(cli: &mut Cli) -> Result<Vec<String>, Error> {
    let mut layers = vec![("the environment".to_owned(), Settings::of_variables()?)];
    let mut lines = Vec::new();
    if let Some(path) = find_file()? {
        let File { defaults, contexts } =
            File::parse(&read_text(&path)?).map_err(|problem| Error::Input(format!("{path:?}: {problem}")))?;
        let folder = path.parent().unwrap_or(&path);
        if let Some(mut contexts) = contexts {
            let (known, context) = context_of(&cli.global)?;
            match contexts.remove(&context) {
                Some(Some(settings)) => {
                    layers.push((format!("{path:?} for the context {context:?}"), settings.relative_to(folder)));
                }
                Some(None) => {}
                // It may be this context's name, misspelt.
                None => {
                    if let Some(name) = contexts.keys().find(|name| !known.contains(name)) {
                        lines.push(format!(
                            "{path:?} has nothing for the context {context:?}, and your kubeconfig has no {name:?}"
                        ));
                    }
                }
            }
        }
        layers.extend(defaults.map(|settings| (format!("{path:?}"), settings.relative_to(folder))));
    }

    for (place, settings) in layers {
        let used = Filler::default().fill(cli, settings);
        if !used.is_empty() {
            lines.push(format!("From {place}: {}", used.join(" ")));
        }
    }
    Ok(lines)
}

/// Notes the flags that it has filled in.
#[derive(Default)]
struct Filler(Vec<String>);

impl Filler {
    fn fill(mut self, Cli { command, global }: &mut Cli, mut settings: Settings) -> Vec<String> {
        self.value("timeout", &mut global.timeout, settings.timeout);
        // A saved plan has its own rules.
        if !matches!(command, Command::Delete(args) if args.plan.is_some()) {
            self.list("rules", &mut global.rules, std::mem::take(&mut settings.rules));
        }

        let shared_place = settings.backup.clone().filter(|place| kube_unwind::is_backup_folder(place));
        match command {
            Command::Apply(args) => {
                settings.protect_data.take_if(|_| args.destroy_data);
                self.scope(&mut args.scope, &settings);
                self.backup(&mut args.backup, settings);
            }
            Command::Delete(args) => {
                self.scope(&mut args.scope, &settings);
                self.backup(&mut args.backup, settings);
            }
            Command::Undelete(args) => self.backup(&mut args.backup, Settings { no_backup: None, ..settings }),
            Command::Diff(args) => self.switch("protect-data", &mut args.protect_data, settings.protect_data),
            Command::Restore(args) => {
                self.value("backup", &mut args.backup_flag, shared_place);
                self.value("backup-key", &mut args.key, settings.backup_key);
            }
            Command::Backups { place, positional_place, key } => {
                self.value("backup", place, shared_place.filter(|_| positional_place.is_none()));
                self.value("backup-key", key, settings.backup_key);
            }
            _ => {}
        }
        self.0
    }

    fn scope(&mut self, args: &mut ScopeArgs, settings: &Settings) {
        self.switch("protect-data", &mut args.protect_data, settings.protect_data);
        self.switch("hold-volumes", &mut args.hold_volumes, settings.hold_volumes);
    }

    /// Whoever names a place or a key wants a backup, whatever a lower layer says.
    fn backup(&mut self, args: &mut BackupArgs, settings: Settings) {
        if args.no_backup == Some(true) {
            return;
        }
        // A setting is for many runs, so it means a folder, also before that exists.
        let place = settings
            .backup
            .map(|path| if path.is_file() || path.extension() == Some("age".as_ref()) { path } else { path.join("") });
        self.value("backup", &mut args.file, place);
        self.value("backup-key", &mut args.key, settings.backup_key);
        self.list("backup-recipient", &mut args.recipients, settings.backup_recipient);
        if args.file.is_none() && args.key.is_none() && args.recipients.is_empty() {
            self.switch("no-backup", &mut args.no_backup, settings.no_backup);
        }
    }

    fn switch(&mut self, name: &str, flag: &mut Option<bool>, setting: Option<bool>) {
        self.value(&format!("{name}{}", if setting == Some(false) { "=false" } else { "" }), flag, setting);
    }

    fn value<T>(&mut self, name: &str, flag: &mut Option<T>, setting: Option<T>) {
        if flag.is_none() && setting.is_some() {
            *flag = setting;
            self.0.push(format!("--{name}"));
        }
    }

    fn list<T>(&mut self, name: &str, flag: &mut Vec<T>, setting: Vec<T>) {
        if flag.is_empty() && !setting.is_empty() {
            *flag = setting;
            self.0.push(format!("--{name}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use unwind_testkit::fuzz::{each_case, message_of, mutate};

    #[test]
    fn a_mutated_file_is_read_or_refused() {
        let seed =
            "defaults:\n  timeout: 1m\n  rules: [a]\ncontexts:\n  prod: {protect-data: true, backup: 's3://b'}\n";
        assert!(super::File::parse(seed).is_ok());
        each_case(1500, |random| message_of(super::File::parse(&mutate(random, seed))));
    }
}
