//! The rules of the architecture. Each function returns one line for each violation.

use std::collections::{BTreeMap, BTreeSet};

use toml::Table;

use super::modules::{Crate, Import, Path};

/// Finds imports of a later layer.
pub fn against_order(sources: &Crate, layers: &[&str]) -> Vec<String> {
    let rank = |module: &Path| layers.iter().position(|layer| *module == [*layer]);
    let is_upward =
        |import: &Import| rank(&import.from).zip(rank(&import.to)).is_some_and(|(from, to)| from < to);
    sources.imports().into_iter().filter(is_upward).map(|import| import.description).collect()
}

/// Finds top-level modules that are not layers.
pub fn outside_layers(sources: &Crate, layers: &[&str]) -> Vec<String> {
    let top_level = sources.modules.keys().filter(|path| path.len() == 1).map(|path| &path[0]);
    top_level
        .filter(|name| !layers.contains(&name.as_str()))
        .map(|name| format!("{name} is in no layer"))
        .collect()
}

/// Finds the imports between siblings that lie on a cycle, with one example for each pair of siblings.
pub fn cycles(sources: &Crate) -> Vec<String> {
    let mut graph: BTreeMap<Path, BTreeMap<Path, String>> = BTreeMap::new();
    for Import { from, to, description } in sources.imports() {
        graph.entry(from).or_default().insert(to, description);
    }
    let reaches = |start: &Path, goal: &Path| {
        let mut visited = BTreeSet::new();
        let mut pending = vec![start];
        while let Some(module) = pending.pop() {
            let imported = graph.get(module).into_iter().flat_map(BTreeMap::keys);
            pending.extend(imported.filter(|next| visited.insert(*next)));
        }
        visited.contains(goal)
    };
    let mut violations = Vec::new();
    for (from, imported) in &graph {
        for (to, example) in imported.iter().filter(|(to, _)| reaches(to, from)) {
            violations.push(format!("{} -> {} is on a cycle: {example}", from.join("::"), to.join("::")));
        }
    }
    violations
}

/// Finds printing and exit statuses in the layers that are not front ends.
pub fn printing_or_exiting(sources: &Crate, front_ends: &[&str]) -> Vec<String> {
    const FORBIDDEN: [&str; 6] = ["print", "println", "eprint", "eprintln", "dbg", "ExitCode"];
    let mut violations = Vec::new();
    for (name, module) in &sources.modules {
        if name.first().is_none_or(|layer| front_ends.contains(&layer.as_str())) {
            continue;
        }
        for path in &module.paths {
            let written = path.join("::");
            if path.iter().any(|segment| FORBIDDEN.contains(&segment.as_str()))
                || written.ends_with("process::exit")
            {
                violations.push(format!("{} uses {written}", name.join("::")));
            }
        }
    }
    violations
}

/// Finds dependencies on a crate of the same or a later layer, and any between `isolated` and another crate.
/// Each manifest comes with the name of its folder.
pub fn crate_dependencies(manifests: &[(Table, String)], layers: &[&[&str]], isolated: &str) -> Vec<String> {
    let rank = |folder: &str| layers.iter().position(|layer| layer.contains(&folder));
    let mut violations = Vec::new();
    for (manifest, folder) in manifests {
        if rank(folder).is_none() && folder != isolated {
            violations.push(format!("{folder} is in no layer"));
        }
        let dependencies = dependencies(manifest, folder == isolated);
        for (other_manifest, other) in manifests {
            let package = other_manifest["package"]["name"].as_str().unwrap();
            let is_earlier = rank(other).zip(rank(folder)).is_some_and(|(other, this)| other < this);
            if dependencies.contains(&package) && !is_earlier {
                violations.push(format!("{folder} depends on {other}"));
            }
        }
    }
    violations
}

/// The packages that a manifest depends on, for any target.
fn dependencies(manifest: &Table, with_dev: bool) -> Vec<&str> {
    let mut packages = Vec::new();
    for (key, value) in manifest {
        let Some(table) = value.as_table() else { continue };
        match key.as_str() {
            "dev-dependencies" if !with_dev => {}
            "dependencies" | "build-dependencies" | "dev-dependencies" => {
                for (name, source) in table {
                    packages.push(source.get("package").and_then(toml::Value::as_str).unwrap_or(name));
                }
            }
            _ => packages.extend(dependencies(table, with_dev)),
        }
    }
    packages
}

mod tests {
    use super::*;

    /// A crate that is the one file `lib.rs`.
    fn inline(text: &str) -> Crate {
        Crate::read(&|file| (file == "lib.rs").then(|| text.to_owned()))
    }

    fn upward_imports(low_layer: &str) -> usize {
        let text = format!("mod low {{ {low_layer} }} mod high {{ use crate::low::A; pub struct B; }}");
        against_order(&inline(&text), &["low", "high"]).len()
    }

    /// Checks the crates `low`, `peer`, `high` and `referee`, of which `folder` has the given section.
    fn dependency_violations(folder: &str, section: &str) -> Vec<String> {
        let manifests = ["low", "peer", "high", "referee"].map(|name| {
            let section = if name == folder { section } else { "" };
            (format!("[package]\nname = '{name}'\n{section}").parse().unwrap(), name.to_owned())
        });
        crate_dependencies(&manifests, &[&["low", "peer"], &["high"]], "referee")
    }

    #[test]
    fn an_upward_import_is_found_however_it_is_written() {
        for code in [
            "use crate::high::B;",
            "use crate::{high::{B as C}};",
            "use super::high::*;",
            "fn f() { crate::high::g() }",
            "mod inner { type T = super::super::high::B; }",
            "macro_rules! m { () => { $crate::high::B } }",
            "use super::*; fn f() { high::g() }",
            r#"#[serde(with = "crate::high")] struct S;"#,
        ] {
            assert_eq!(upward_imports(code), 1, "{code}");
        }
    }

    #[test]
    fn tests_and_comments_may_name_any_layer() {
        assert_eq!(upward_imports("#[cfg(test)] mod tests { use crate::high::B; }"), 0);
        assert_eq!(upward_imports("/// See [`crate::high::B`].\npub struct A;"), 0);
    }

    #[test]
    fn code_after_a_test_module_is_read() {
        assert_eq!(upward_imports("#[cfg(test)] mod tests; use crate::high::B;"), 1);
    }

    #[test]
    fn modules_are_read_from_their_files() {
        let files = BTreeMap::from([
            ("main.rs", "mod low; mod high;"),
            ("low/mod.rs", "mod inner;"),
            ("low/inner.rs", "use crate::high::B;"),
            ("high.rs", ""),
        ]);
        let sources = Crate::read(&|file| files.get(file).map(|text| text.to_string()));
        assert_eq!(against_order(&sources, &["low", "high"]), ["low::inner uses crate::high::B"]);
    }

    #[test]
    fn a_module_in_no_layer_is_found() {
        assert_eq!(outside_layers(&inline("mod low { mod inner {} } mod stray {}"), &["low"]).len(), 1);
    }

    #[test]
    fn a_cycle_of_three_nested_modules_is_found() {
        let text = "mod top { mod a { use super::b::B; } mod b { use crate::top::c::C; }
                              mod c { mod inner { use crate::top::a::A; } } mod d { use super::a::A; } }";
        assert_eq!(cycles(&inline(text)).len(), 3);
    }

    #[test]
    fn a_cycle_through_a_re_export_is_found() {
        for export in ["pub use a::A;", "pub use self::a::{Other as A};", "pub use a::*;"] {
            let text = format!("{export} mod a {{ use super::b::B; struct A; }} mod b {{ use super::A; }}");
            assert_eq!(cycles(&inline(&text)).len(), 2, "{export}");
        }
    }

    #[test]
    fn a_parent_and_its_child_may_use_each_other() {
        assert!(cycles(&inline("mod a { use b::B; struct A; mod b { use super::A; } }")).is_empty());
    }

    #[test]
    fn printing_and_exiting_are_found_outside_the_front_ends() {
        for code in ["println!()", "eprintln!()", "std::process::exit(1)", "ExitCode::FAILURE"] {
            let text = format!("mod net {{ fn f() {{ {code} }} }} mod cli {{ fn f() {{ {code} }} }}");
            assert_eq!(printing_or_exiting(&inline(&text), &["cli"]).len(), 1, "{code}");
        }
    }

    #[test]
    fn a_dependency_on_a_later_or_equal_crate_is_found() {
        assert_eq!(dependency_violations("low", "[dependencies]\nhigh = '1'").len(), 1);
        assert_eq!(dependency_violations("low", "[target.unix.dependencies]\nx.package = 'peer'").len(), 1);
    }

    #[test]
    fn earlier_crates_and_dev_dependencies_are_allowed() {
        assert!(dependency_violations("high", "[dependencies]\nlow = '1'").is_empty());
        assert!(dependency_violations("low", "[dev-dependencies]\nhigh = '1'").is_empty());
    }

    #[test]
    fn the_referee_may_not_use_the_product_even_in_tests() {
        assert_eq!(dependency_violations("referee", "[dev-dependencies]\nlow = '1'").len(), 1);
    }
}
