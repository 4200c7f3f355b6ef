//! One row of the table of settings.

use super::flag::Flag;
use super::group::Group;
use super::key::{Control, Key};
use crate::base::text::Invalid;
use crate::plan::class::Class;
use crate::plan::file::PlanFile;
use crate::plan::values::Mode;

/// A key of the plan, with its flag, its field in the form, and its part in a comparison.
#[derive(Debug, Clone, Copy)]
pub struct Setting {
    /// The name of the flag without its dashes, which is also the name of the field.
    pub name: &'static str,
    /// The settings that this one is shown with.
    pub group: Group,
    /// How the setting is typed.
    pub control: Control,
    /// The field's label. It is empty if the form has no field for the setting.
    pub label: &'static str,
    /// What a blank field means, or an example.
    pub hint: &'static str,
    pub(super) flag: Option<Flag>,
    key: Key,
    is_used_in_batch: bool,
    is_workload: fn(&PlanFile) -> bool,
    neutral_value: Option<&'static str>,
}

/// The builder that the table uses.
impl Setting {
    pub(super) const fn new(name: &'static str, group: Group, key: Key) -> Self {
        Self {
            name,
            group,
            control: key.control,
            label: "",
            hint: "",
            flag: None,
            key,
            is_used_in_batch: true,
            is_workload: |_| false,
            neutral_value: None,
        }
    }

    pub(super) const fn field(self, label: &'static str, hint: &'static str) -> Self {
        Self { label, hint, ..self }
    }

    pub(super) const fn control(self, control: Control) -> Self {
        Self { control, ..self }
    }

    pub(super) const fn flag(self, flag: Flag) -> Self {
        Self { flag: Some(flag), ..self }
    }

    /// Marks a setting that a batch does not use, although it uses others of the group.
    pub(super) const fn not_in_batch(self) -> Self {
        Self { is_used_in_batch: false, ..self }
    }

    /// Marks a setting that changes the work asked of the server. Runs that differ in it cannot be compared fairly.
    pub(super) const fn workload(self) -> Self {
        self.workload_if(|_| true)
    }

    pub(super) const fn workload_if(self, is_workload: fn(&PlanFile) -> bool) -> Self {
        Self { is_workload, ..self }
    }

    /// Gives the value that asks for the same work as leaving the setting out.
    pub(super) const fn neutral(self, value: &'static str) -> Self {
        Self { neutral_value: Some(value), ..self }
    }
}

impl Setting {
    /// Whether this kind of run uses the setting.
    pub fn is_used_in(&self, mode: Mode) -> bool {
        self.group.is_used_in(mode) && (self.is_used_in_batch || mode != Mode::Batch)
    }

    /// The setting's value as it would be typed, or `None` if it has its default. The plan must have a class.
    pub fn read(&self, plan: &PlanFile) -> Option<String> {
        Some((self.key.read)(plan)).filter(|text| *text != (self.key.read)(&PlanFile::default()))
    }

    /// Parses the setting's values and stores them in `plan`. Only a repeated setting has several values.
    pub fn write(&self, plan: &mut PlanFile, values: &[&str]) -> Result<(), Invalid> {
        (self.key.write)(plan, values)
    }

    /// Checks one value of the flag as far as that is possible, and safe, while the command line is parsed.
    pub fn check_flag_value(&self, value: &str) -> Result<(), Invalid> {
        match self.flag.and_then(|flag| flag.check) {
            Some(check) => check(value),
            None => self.write(&mut PlanFile::default(), &[value]),
        }
    }

    /// The value by which runs are compared. It is empty if it asks for the same work as the default.
    pub(crate) fn compared_value(&self, plan: &PlanFile) -> String {
        self.read(plan).filter(|text| self.neutral_value != Some(text)).unwrap_or_default()
    }

    /// Whether the setting changes the work that `plan` asks of the server.
    pub(crate) fn is_workload(&self, plan: &PlanFile) -> bool {
        (self.is_workload)(plan)
    }

    /// Resets the key, except in the classes that are not affected. Returns the key's path if its value changed.
    pub(in crate::plan) fn reset(
        &self,
        plan: &mut PlanFile,
        is_affected: fn(&Class) -> bool,
    ) -> Option<&'static str> {
        let before = plan.clone();
        (self.key.reset)(plan);
        for (class, original) in plan.classes.iter_mut().zip(&before.classes) {
            if !is_affected(original) {
                class.clone_from(original);
            }
        }
        (*plan != before).then_some(self.key.path)
    }
}
