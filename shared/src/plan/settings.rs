//! The table of settings. The command line's flags, the app's form, the check for unused settings and the
//! comparison of runs are all made from it.
//!
//! To add a setting, add its key to a type of the plan file, and its row to `settings/table.rs`.

#[macro_use]
mod key;
mod flag;
mod group;
mod row;
mod table;
mod writers;

pub use self::flag::{Flag, Heading};
pub use self::group::Group;
pub use self::key::Control;
pub use self::row::Setting;
use self::table::SETTINGS;
use super::file::PlanFile;
use super::values::Mode;
use crate::base::text::Invalid;

/// The setting of this name.
///
/// # Panics
///
/// If the table has no such setting. Names come from code, never from users.
pub fn setting(name: &str) -> &'static Setting {
    SETTINGS.iter().find(|setting| setting.name == name).expect("settings are named in code, not by users")
}

/// The settings that the form shows, in the order in which a command lists them.
pub fn fields() -> impl DoubleEndedIterator<Item = &'static Setting> + Clone {
    SETTINGS.iter().filter(|setting| !setting.label.is_empty())
}

/// The settings that have a flag, each with its flag, in the order of `--help`.
pub fn flags() -> Vec<(&'static Setting, &'static Flag)> {
    let mut flags: Vec<_> =
        SETTINGS.iter().filter_map(|setting| Some((setting, setting.flag.as_ref()?))).collect();
    flags.sort_by_key(|(_, flag)| (flag.heading, flag.position));
    flags
}

/// The names of the flags that no other kind of run uses.
pub(super) fn flags_only_for(mode: Mode) -> Vec<&'static str> {
    let is_only_for =
        |setting: &Setting| Mode::ALL.iter().all(|&each| setting.is_used_in(each) == (each == mode));
    flags().into_iter().filter(|(setting, _)| is_only_for(setting)).map(|(setting, _)| setting.name).collect()
}

/// Lays flags over a plan. `values_of` gives the values of a flag by its name, or `None` if it was not typed.
pub fn apply_flags<'a>(
    plan: &mut PlanFile,
    values_of: impl Fn(&str) -> Option<Vec<&'a str>>,
) -> Result<(), Invalid> {
    let typed: Vec<(&Setting, &Flag, Vec<&str>)> = SETTINGS
        .iter()
        .filter_map(|setting| Some((setting, setting.flag.as_ref()?, values_of(setting.name)?)))
        .collect();
    let is_for_one_class =
        |setting: &Setting, flag: &Flag| setting.group.is_per_class() && !flag.is_for_all_classes;
    if plan.classes.len() > 1 && typed.iter().any(|(setting, flag, _)| is_for_one_class(setting, flag)) {
        let cause = "the plan has several classes, so a flag cannot set lengths, data or turns";
        return Err(Invalid::new(
            cause,
            "Set that key in the plan file, under the [[class]] that it applies to",
        ));
    }
    // All replaced keys are cleared first, so that one flag never clears what another has set.
    typed.iter().for_each(|(_, flag, _)| (flag.clear_replaced)(plan));
    typed.iter().try_for_each(|(setting, flag, values)| match flag.write {
        Some(write) => write(plan, values),
        None => setting.write(plan, values),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_have_the_same_place_in_the_help() {
        for [(setting, first), (_, second)] in flags().array_windows() {
            assert_ne!(
                (first.heading, first.position),
                (second.heading, second.position),
                "{}",
                setting.name
            );
        }
    }

    #[test]
    fn a_flag_has_a_value_name_unless_it_is_a_switch() {
        for (setting, flag) in flags() {
            assert_eq!(flag.value_name.is_empty(), setting.control == Control::Switch, "{}", setting.name);
        }
    }
}
