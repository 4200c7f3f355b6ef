//! A checked tune, which gives the plan and the commands of each candidate.

use super::credentials::{self, MIN_SECRET_LENGTH};
use super::endpoint::Address;
use super::file::PlanFile;
use super::parsed::Plan;
use super::settings;
use super::tune::{CommandTemplate, PORT, ServerCommand, Settings, TunePlan, is_reserved, placeholders};
use super::values::Text;
use crate::base::text::Invalid;

const DEFAULT_URL: &str = "http://127.0.0.1:{port}";
/// The port in a command that is shown or checked, and not run.
pub const SHOWN_PORT: u16 = 8000;
/// The flags that must be the same for all candidates, which are ranked by one measure and share one set of limits.
const COMMON_FLAGS: [&str; 7] =
    ["slo", "by", "max-time", "max-requests", "max-total-tokens", "max-cost", "distributed"];

/// A tune whose candidates all have a valid plan.
#[derive(Debug, Clone)]
pub struct Tuning {
    /// The plan that the candidates share, with its `[tune]` table.
    pub file: PlanFile,
    /// The settings of each candidate.
    pub candidates: Vec<Settings>,
    serve: Option<CommandTemplate>,
    stop: Option<CommandTemplate>,
    url: Option<String>,
    /// The credentials that the plan, the commands and the user's keys hold.
    secrets: Vec<String>,
}

impl Tuning {
    /// Checks the tune that `file` describes. `keys` are further credentials that must not be saved.
    pub fn new(mut file: PlanFile, keys: Vec<String>) -> Result<Self, Invalid> {
        file.make_sweep();
        let parse = |text: &Option<String>, flag: &str| {
            text.as_deref().map(str::parse::<CommandTemplate>).transpose().map_err(|invalid| invalid.at(flag))
        };
        let (serve, stop) = (parse(&file.tune.serve, "--serve")?, parse(&file.tune.stop, "--stop")?);
        let has_port = serve.as_ref().is_some_and(|serve| serve.placeholders().contains(&PORT.into()));
        let url = file.tune.url.clone().or(has_port.then(|| DEFAULT_URL.into()));
        let candidates = file.tune.all_candidates()?;
        let mut tuning = Self { file, candidates, serve, stop, url, secrets: Vec::new() };
        // A shorter key may be a plain word, such as `ollama`, that the command holds for another reason.
        tuning.add_secrets(keys.into_iter().filter(|key| key.len() >= MIN_SECRET_LENGTH));
        tuning.check_keys()?;
        tuning.check_placeholders()?;
        for index in 0..tuning.candidates.len() {
            let words: Vec<String> =
                tuning.commands(index, SHOWN_PORT).flat_map(|each| each.words()).collect();
            tuning.add_secrets(credentials::in_command(&words));
            let plan = tuning.plan(index, SHOWN_PORT)?;
            let withheld = plan.without_secrets().1.into_iter().map(|secret| secret.value);
            tuning.add_secrets(withheld.filter(|value| value.len() >= MIN_SECRET_LENGTH));
        }
        Ok(tuning)
    }

    fn add_secrets(&mut self, secrets: impl IntoIterator<Item = String>) {
        self.secrets.extend(secrets);
        self.secrets.sort();
        self.secrets.dedup();
    }

    fn check_keys(&self) -> Result<(), Invalid> {
        let (cause, remedy) =
            match (&self.serve, &self.stop, self.url.is_some() || self.file.target.url.is_some()) {
                _ if self.file.distributed => ("a tune cannot be distributed", "Leave out --distributed"),
                _ if !self.file.target.other_replicas.is_empty() => {
                    ("a tune measures one server for each candidate", "Leave out the other replicas")
                }
                (None, Some(_), _) => {
                    ("--stop has no effect without --serve", "Give the command that starts the server")
                }
                (None, None, false) => (
                    "there is no server to tune",
                    "Give its command, as in --serve 'vllm serve MODEL --port {port}'",
                ),
                (Some(_), _, false) => {
                    ("it is not known where the server will answer", "Put {port} into --serve, or give --url")
                }
                _ => return Ok(()),
            };
        Err(Invalid::new(cause, remedy))
    }

    /// Refuses a placeholder that is no setting, and a setting that has no placeholder.
    fn check_placeholders(&self) -> Result<(), Invalid> {
        let flags = &self.file.tune.flags;
        let is_flag = |name: &str| settings::flags().iter().any(|(setting, _)| setting.name == name);
        if let Some(name) = flags.keys().find(|name| !is_flag(name) || COMMON_FLAGS.contains(&name.as_str()))
        {
            let remedy = "All candidates share their objectives and their limits. Any other flag of `loadline sweep` can vary";
            return Err(Invalid::value(name, "a flag that can differ between candidates", remedy));
        }
        let texts = self.url.iter().chain(flags.values().map(|text| &text.0));
        let in_commands = self.serve.iter().chain(&self.stop).flat_map(CommandTemplate::placeholders);
        let used: Vec<String> =
            in_commands.chain(texts.flat_map(|text| placeholders(text)).map(Into::into)).collect();
        let settings = &self.candidates[0];
        if let Some(name) = used.iter().find(|name| !is_reserved(name) && settings.get(name).is_none()) {
            let remedy = format!("Add --vary {name}=VALUES, or check its spelling");
            return Err(Invalid::new(format!("{{{name}}} has no values"), remedy));
        }
        match settings.iter().find(|(name, _)| !used.iter().any(|each| each == name)) {
            None => Ok(()),
            Some((name, _)) => Err(Invalid::new(
                format!("the setting {name} has no effect"),
                format!("Put {{{name}}} into --serve, --url or the value of another flag"),
            )),
        }
    }

    fn settings(&self, index: usize, port: u16) -> Settings {
        self.candidates[index].clone().with(PORT, &port.to_string())
    }

    /// The plan of a candidate as it would be typed, for a server on `port`. Its labels are the candidate's settings.
    pub fn plan_file(&self, index: usize, port: u16) -> Result<PlanFile, Invalid> {
        let (settings, mut file) =
            (self.settings(index, port), PlanFile { tune: TunePlan::default(), ..self.file.clone() });
        if let Some(url) = &self.url {
            file.target.url = Some(settings.fill(url).parse::<Address>()?);
        }
        let filled = |text: &Text| text.0.lines().map(|line| settings.fill(line)).collect();
        let flags: Vec<(&String, Vec<String>)> =
            self.file.tune.flags.iter().map(|(name, text)| (name, filled(text))).collect();
        // A flag whose value is empty is left out, as an argument of the command is.
        let values_of = |name: &str| {
            let values =
                flags.iter().find(|(flag, _)| *flag == name)?.1.iter().filter(|value| !value.is_empty());
            Some(values.map(String::as_str).collect::<Vec<_>>()).filter(|values| !values.is_empty())
        };
        let shown = self.shown_settings(index);
        settings::apply_flags(&mut file, values_of).map_err(|invalid| invalid.at(&shown))?;
        file.labels.extend(shown.iter().map(|(name, value)| (name.into(), Text(value.into()))));
        Ok(file)
    }

    /// The checked plan of a candidate.
    pub fn plan(&self, index: usize, port: u16) -> Result<Plan, Invalid> {
        let mut file = self.plan_file(index, port)?;
        file.drop_unused();
        file.resolve()
    }

    /// The command that starts a candidate's server on `port`, unless the server runs already.
    pub fn serve(&self, index: usize, port: u16) -> Option<ServerCommand> {
        Some(self.serve.as_ref()?.filled(&self.settings(index, port)))
    }

    /// The command that stops a candidate's server, if it needs one.
    pub fn stop(&self, index: usize, port: u16) -> Option<ServerCommand> {
        Some(self.stop.as_ref()?.filled(&self.settings(index, port)))
    }

    fn commands(&self, index: usize, port: u16) -> impl Iterator<Item = ServerCommand> + use<> {
        self.serve(index, port).into_iter().chain(self.stop(index, port))
    }

    /// The credentials that must stay out of all that is saved.
    pub fn secrets(&self) -> &[String] {
        &self.secrets
    }

    /// A candidate's settings, without any credential.
    pub fn shown_settings(&self, index: usize) -> Settings {
        self.candidates[index].map_values(|value| self.blanked(value))
    }

    /// The command that starts a candidate's server, for a shell and without any credential.
    pub fn shown_command(&self, index: usize) -> Option<String> {
        Some(self.serve(index, SHOWN_PORT)?.map_words(|word| self.blanked(word)).to_string())
    }

    /// The names of the varied flags that change what is sent, so that the candidates do different work.
    pub fn varied_workload(&self) -> Vec<String> {
        let flags = self.file.tune.flags.keys();
        flags.filter(|name| settings::setting(name).is_workload(&self.file)).cloned().collect()
    }

    /// The plan as it may be saved.
    pub fn without_secrets(&self) -> PlanFile {
        let without = |plan: Plan, key: &String| plan.without_secrets_or(Some(key)).0;
        let plan = self.secrets.iter().fold(Plan::unchecked(self.file.clone()).without_secrets().0, without);
        let command =
            |template: &CommandTemplate| template.0.map_words(|word| self.blanked(word)).to_string();
        let mut tune = TunePlan {
            serve: self.serve.as_ref().map(command),
            stop: self.stop.as_ref().map(command),
            ..self.file.tune.clone()
        };
        tune.candidates
            .iter_mut()
            .for_each(|settings| *settings = settings.map_values(|value| self.blanked(value)));
        let values = tune.vary.values_mut().flat_map(|values| &mut values.0).chain(tune.flags.values_mut());
        values.map(|value| &mut value.0).chain(&mut tune.url).for_each(|text| *text = self.blanked(text));
        PlanFile { load: self.file.load.clone(), tune, ..plan.to_file() }
    }

    fn blanked(&self, text: &str) -> String {
        credentials::blanked(text, &self.secrets)
    }
}
