//! A form's classes: which one is shown, and where its prompts come from.

use loadline_shared::plan::endpoint::{Api, ApiOutput};
use loadline_shared::plan::settings::{Setting, setting};
use loadline_shared::plan::{Class, DEFAULT_SPOKEN_INPUT, Mode, PlanFile, Preset};

use super::{Form, INPUT_TOKENS, Rules, Values, fill, values_of};

/// The fields that a source fills in.
const LENGTHS: [&str; 4] = [INPUT_TOKENS, "output-tokens", "prefix-tokens", "prefixes"];

#[derive(Debug, Clone, PartialEq, Default)]
pub(super) struct ClassForm {
    pub values: Values,
    /// Whether the class's prompts come from a file, even if no file is named yet.
    pub has_data: bool,
    /// Whether the user chose the source. Otherwise it follows the target.
    pub is_source_chosen: bool,
    /// The objectives as they were typed into the editor, which may be invalid. Until then they are in the field `slo`.
    pub rules: Option<Rules>,
}

impl ClassForm {
    pub fn of(class: &Class) -> Self {
        let mut class = class.clone();
        class.expand_preset();
        let has_data = class.data.is_some();
        let values = values_of(&PlanFile { classes: vec![class], ..PlanFile::default() }, true);
        Self { values, has_data, is_source_chosen: true, rules: None }
    }

    /// The classes of a plan. The classes that a list of prompt lengths gave become one class with that list again.
    pub fn all_of(plan: &PlanFile) -> Vec<Self> {
        match Self::with_listed_lengths(plan) {
            Some(class) => vec![class],
            None => plan.classes.iter().map(Self::of).collect(),
        }
    }

    fn with_listed_lengths(plan: &PlanFile) -> Option<Self> {
        let first =
            plan.classes.first().filter(|_| plan.mode() == Some(Mode::Batch) && plan.classes.len() > 1)?;
        let first = Class { name: Class::default().name, ..first.clone() };
        let lengths: Vec<String> =
            plan.classes.iter().map(|class| class.input_length().to_string()).collect();
        let mut class = Self::of(&first);
        let mut listed = PlanFile { classes: vec![first], ..plan.clone() };
        fill(&mut listed, [(setting(INPUT_TOKENS), lengths.join(","))].into_iter());
        class.values.insert(INPUT_TOKENS, lengths.join(","));
        (listed.classes == plan.classes).then_some(class)
    }
}

/// A source of prompts that the form offers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// Short prompts and replies, for the simulated server.
    QuickLook,
    /// The default requests of an API that generates no tokens.
    Synthetic,
    /// The lengths of a named workload.
    Preset(Preset),
    /// A dataset.
    File,
}

impl Source {
    /// The sources that the form offers for `api`, in their order.
    pub fn all(api: Api) -> Vec<Self> {
        let presets = Preset::ALL.iter().copied().map(Self::Preset);
        match api.generates() {
            true => [Self::QuickLook].into_iter().chain(presets).chain([Self::File]).collect(),
            false => vec![Self::Synthetic, Self::File],
        }
    }

    /// The text of the source's button.
    pub fn title(self) -> &'static str {
        match self {
            Self::QuickLook => "Quick look",
            Self::Synthetic => "Synthetic",
            Self::Preset(preset) => preset.title(),
            Self::File => "From a file…",
        }
    }

    fn values(self) -> Values {
        match self {
            Self::QuickLook => Values::from([(LENGTHS[0], "128..384".into()), (LENGTHS[1], "16".into())]),
            Self::Preset(preset) => {
                ClassForm::of(&Class { workload: Some(preset), ..Class::default() }).values
            }
            Self::Synthetic | Self::File => Values::new(),
        }
    }

    fn lengths(self) -> [String; 4] {
        let values = self.values();
        LENGTHS.map(|name| values.get(name).cloned().unwrap_or_default())
    }
}

impl Form {
    /// The source that matches the shown class's fields, or `None` if the user has typed other lengths.
    pub fn source(&self) -> Option<Source> {
        self.source_of(self.current)
    }

    pub(super) fn source_of(&self, class: usize) -> Option<Source> {
        if self.classes[class].has_data {
            return Some(Source::File);
        }
        let lengths = LENGTHS.map(|name| self.get_in(class, setting(name)));
        Source::all(self.api())
            .into_iter()
            .find(|&source| source != Source::File && source.lengths() == lengths)
    }

    /// Fills in the shown class's lengths from a source that the user chose.
    pub fn set_source(&mut self, source: Source) {
        self.classes[self.current].is_source_chosen = true;
        self.fill_source(self.current, source);
    }

    pub(super) fn fill_source(&mut self, class: usize, source: Source) {
        self.classes[class].has_data = source == Source::File;
        // An agent's turns and tools belong to its preset, so they come and go with it.
        let was_agent = !self.get_in(class, setting("tool-tokens")).is_empty();
        if was_agent || source == Source::Preset(Preset::CodingAgent) {
            let values = source.values();
            for name in ["turns", "tool-tokens", "tool-time"] {
                self.set_in(class, name, values.get(name).cloned().unwrap_or_default());
            }
        }
        LENGTHS.into_iter().zip(source.lengths()).for_each(|(name, value)| self.set_in(class, name, value));
    }

    /// The text that an empty `field` shows: its default, or an example.
    pub fn hint(&self, field: &Setting) -> String {
        let is_spoken = field.name == INPUT_TOKENS && self.api().output() == ApiOutput::Audio;
        if is_spoken { DEFAULT_SPOKEN_INPUT.to_string() } else { field.hint.into() }
    }

    /// The objectives of the shown class, as the rows of an editor.
    pub fn rules(&self) -> Rules {
        let typed = self.classes[self.current].rules.clone();
        typed.unwrap_or_else(|| Rules::of(self.get("slo").parse().ok().as_ref()))
    }

    /// Gives the shown class the rows of the editor, whether they are valid or not.
    pub fn set_rules(&mut self, rules: &Rules) {
        self.set("slo", rules.slo().ok().flatten().map(|slo| slo.to_string()).unwrap_or_default());
        self.classes[self.current].rules = Some(rules.clone());
    }

    /// A list of prompt lengths gives a class for each length. In a form of several classes, this names them after the
    /// class that they came from, since another class may list the same lengths.
    pub(super) fn name_listed_lengths(&self, class: usize, listed: &mut [Class]) {
        if self.classes.len() > 1 && listed.len() > 1 {
            let name = self.class_names().swap_remove(class);
            listed.iter_mut().for_each(|each| each.name = format!("{name}-{}", each.input_length()));
        }
    }

    /// The name of each class.
    pub fn class_names(&self) -> Vec<String> {
        let typed = |class: &ClassForm| {
            Some(class.values.get("class-name")?.trim().to_owned()).filter(|name| !name.is_empty())
        };
        self.classes.iter().map(|class| typed(class).unwrap_or_else(|| Class::default().name)).collect()
    }

    /// The index of the shown class.
    pub fn current_class(&self) -> usize {
        self.current
    }

    /// Shows another class. An index past the last class adds a new one, with the same objectives. The class that was
    /// shown keeps the editor's `rules`. Returns the rules of the class that is now shown.
    pub fn show_class(&mut self, nth: usize, rules: &Rules) -> Rules {
        self.set_rules(rules);
        self.current = nth.min(self.classes.len());
        if self.current == self.classes.len() {
            let taken = self.class_names();
            let name =
                (taken.len() + 1..).map(|nth| format!("class-{nth}")).find(|name| !taken.contains(name));
            self.classes.push(ClassForm::default());
            self.set("class-name", name.unwrap_or_default());
            let source = if self.is_sim() { Source::QuickLook } else { Source::Preset(Preset::Summary) };
            self.fill_source(self.current, source);
            self.set_rules(rules);
        }
        self.rules()
    }

    /// Removes the shown class, unless it is the only one. Returns the rules of the class that is now shown.
    pub fn remove_class(&mut self) -> Rules {
        if self.classes.len() > 1 {
            self.classes.remove(self.current);
            self.current = self.current.saturating_sub(1);
        }
        self.rules()
    }
}
