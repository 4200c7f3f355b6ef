//! A form's classes: which one is shown, and where its prompts come from.

use loadline_shared::plan::{Class, PlanFile, Preset};

use super::{Form, Rules, Values, values_of};

/// The fields that a source fills in.
const LENGTHS: [&str; 4] = ["input-tokens", "output-tokens", "prefix-tokens", "prefixes"];

#[derive(Debug, Clone, PartialEq, Default)]
pub(super) struct ClassForm {
    pub values: Values,
    /// Whether the class's prompts come from a file, even if no file is named yet.
    pub has_data: bool,
}

impl ClassForm {
    pub fn of(class: &Class) -> Self {
        let mut class = class.clone();
        class.expand_preset();
        let has_data = class.data.is_some();
        Self { values: values_of(&PlanFile { classes: vec![class], ..PlanFile::default() }, true), has_data }
    }
}

/// A source of prompts that the form offers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// Short prompts and replies, for the simulated server.
    QuickLook,
    /// The lengths of a named workload.
    Preset(Preset),
    /// A dataset.
    File,
}

impl Source {
    /// Every source, in the order in which the form offers them.
    pub fn all() -> impl Iterator<Item = Self> {
        [Self::QuickLook].into_iter().chain(Preset::ALL.iter().copied().map(Self::Preset)).chain([Self::File])
    }

    /// The text of the source's button.
    pub fn title(self) -> &'static str {
        match self {
            Self::QuickLook => "Quick look",
            Self::Preset(preset) => preset.title(),
            Self::File => "From a file…",
        }
    }

    fn lengths(self) -> [String; 4] {
        let values = match self {
            Self::QuickLook => Values::from([(LENGTHS[0], "128..384".into()), (LENGTHS[1], "16".into())]),
            Self::Preset(preset) => {
                ClassForm::of(&Class { workload: Some(preset), ..Class::default() }).values
            }
            Self::File => Values::new(),
        };
        LENGTHS.map(|name| values.get(name).cloned().unwrap_or_default())
    }
}

impl Form {
    /// The source that matches the shown class's fields, or `None` if the user has typed other lengths.
    pub fn source(&self) -> Option<Source> {
        if self.classes[self.current].has_data {
            return Some(Source::File);
        }
        Source::all()
            .find(|&source| source != Source::File && source.lengths() == LENGTHS.map(|name| self.get(name)))
    }

    /// Fills in the shown class's lengths from a source.
    pub fn set_source(&mut self, source: Source) {
        self.classes[self.current].has_data = source == Source::File;
        LENGTHS.into_iter().zip(source.lengths()).for_each(|(name, value)| self.set(name, value));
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

    /// Shows another class. An index past the last class adds a new one. The class that was shown keeps the editor's
    /// `rules` if they are valid. Returns the rules of the class that is now shown.
    pub fn show_class(&mut self, nth: usize, rules: &Rules) -> Rules {
        if let Ok(slo) = rules.slo() {
            self.set("slo", slo.map(|slo| slo.to_string()).unwrap_or_default());
        }
        self.current = nth.min(self.classes.len());
        if self.current == self.classes.len() {
            let taken = self.class_names();
            let name =
                (taken.len() + 1..).map(|nth| format!("class-{nth}")).find(|name| !taken.contains(name));
            self.classes.push(ClassForm::default());
            self.set("class-name", name.unwrap_or_default());
            self.set_source(if self.is_sim() { Source::QuickLook } else { Source::Preset(Preset::Summary) });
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
