//! A plan as a command for a POSIX shell.

use loadline_shared::plan::Plan;
use loadline_shared::plan::settings::{Control, Group, Setting};
use loadline_shared::plan::slo::Slo;

use super::Form;

/// The command for a plan that flags cannot give, or can give only with control characters.
const FROM_FILE: &str = "loadline run --plan plan.toml";

/// The command that runs `plan`, with one flag on each line. Secret headers and parameters are left out.
pub fn command(plan: &Plan) -> String {
    let (plan, _) = plan.without_secrets();
    flags(&plan).map_or(FROM_FILE.into(), |lines| lines.join(" \\\n  "))
}

/// The lines of the command. A flag is left out if the plan is the same without it.
fn flags(plan: &Plan) -> Option<Vec<String>> {
    let plan = plan.to_file().resolve().ok()?;
    let form = Form::of(&plan.to_file());
    let gives_plan = |left_out: Option<&str>| {
        form.draft(left_out)
            .is_ok_and(|draft| draft.resolve().is_ok_and(|drafted| drafted.is_same_run(&plan)))
    };
    if !gives_plan(None) || form.sets_any(Group::Class) || form.classes.len() > 1 {
        return None;
    }
    let verb = plan.verb();
    let arguments: &[&str] = if plan.is_batch() { &["engine"] } else { &["target", "other-replicas"] };
    let subjects = arguments
        .iter()
        .flat_map(|name| form.get(name).lines())
        .map(|line| quoted(line).filter(|_| !line.starts_with('-')));
    let mut lines = vec![format!("loadline {verb} {}", subjects.collect::<Option<Vec<_>>>()?.join(" "))];
    for (field, value) in
        form.filled(0).filter(|(field, _)| !arguments.contains(&field.name) && !gives_plan(Some(field.name)))
    {
        match field.control {
            Control::Switch => lines.push(format!("--{}", field.name)),
            Control::Lines => {
                lines.extend(value.lines().map(|line| flag(field, line)).collect::<Option<Vec<_>>>()?)
            }
            _ if field.name == "slo" => {
                lines.push(flag(field, &plan.classes[0].slo.as_ref().map(Slo::brief)?)?)
            }
            Control::Text | Control::File | Control::Choice(_) => lines.push(flag(field, value)?),
        }
    }
    Some(lines)
}

/// A flag with its value, for a shell. Returns `None` if the value has a control character.
pub(crate) fn flag(field: &Setting, value: &str) -> Option<String> {
    // A value that starts with a dash is joined to its flag, or it would be read as another flag.
    let joint = if value.starts_with('-') { '=' } else { ' ' };
    Some(format!("--{}{joint}{}", field.name, quoted(value)?))
}

/// `value` as one word for a shell. Returns `None` if it has a control character.
pub(crate) fn quoted(value: &str) -> Option<String> {
    (!value.contains(char::is_control)).then(|| shlex::try_quote(value).ok().map(String::from))?
}
