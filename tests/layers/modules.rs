//! Reads a crate's modules, and works out which module each path in them names.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

/// The segments of a path. A module's own path starts below the crate's root, so the root's is empty.
pub type Path = Vec<String>;

/// Returns the text of a file, given its path under `src`.
pub type ReadFile<'a> = &'a dyn Fn(&str) -> Option<String>;

/// How many `use` declarations a path is followed through. The limit ends a loop of glob imports.
const MAX_REDIRECTS: usize = 6;

/// What a module's code mentions, leaving out its submodules and whatever is `#[cfg(test)]`.
#[derive(Default)]
pub struct Module {
    /// Every path and every name, as written.
    pub paths: BTreeSet<Path>,
    /// The names that `use` brings in, each with its path as written.
    aliases: BTreeMap<String, Path>,
    /// The path before each `::*`.
    globs: Vec<Path>,
}

/// A path in one module that leads into a sibling of that module, or into a sibling of an ancestor.
pub struct Import {
    /// The importing module, or its ancestor that is a sibling of `to`.
    pub from: Path,
    pub to: Path,
    /// Where the path is, and how it is written.
    pub description: String,
}

#[derive(Default)]
pub struct Crate {
    pub modules: BTreeMap<Path, Module>,
}

impl Crate {
    pub fn read(read_file: ReadFile) -> Self {
        let mut parser = Parser { read_file, parsed: Self::default() };
        parser.file(&[], &["lib.rs".into(), "main.rs".into()]);
        parser.parsed
    }

    pub fn imports(&self) -> Vec<Import> {
        let mut imports = Vec::new();
        for (importer, module) in &self.modules {
            for path in &module.paths {
                // A lone name in lower case is most likely a variable.
                if path.len() == 1 && path[0].starts_with(char::is_lowercase) {
                    continue;
                }
                if let Some(to) = self.resolve(importer, importer, path, MAX_REDIRECTS)
                    && let Some(from) = importer.get(..to.len())
                {
                    let description = format!("{} uses {}", importer.join("::"), path.join("::"));
                    imports.push(Import { from: from.to_vec(), to, description });
                }
            }
        }
        imports
    }

    /// Follows `path` from the module `start`, and returns the first module on the way that is neither
    /// `importer` nor an ancestor of it. The `use` declarations of ancestors are followed too.
    fn resolve(
        &self,
        importer: &[String],
        start: &[String],
        path: &[String],
        redirects: usize,
    ) -> Option<Path> {
        let mut current = start.to_vec();
        for (index, name) in path.iter().enumerate() {
            match name.as_str() {
                "crate" => current.clear(),
                "super" => drop(current.pop()),
                "self" => {}
                _ => current.push(name.clone()),
            }
            if !self.modules.contains_key(&current) {
                current.pop();
                let module = &self.modules[&current];
                let follow = |prefix: &[String], rest: &[String]| {
                    self.resolve(importer, &current, &[prefix, rest].concat(), redirects.checked_sub(1)?)
                };
                if let Some(alias) = module.aliases.get(name) {
                    return follow(alias, &path[index + 1..]);
                }
                // A glob import of a module that does not mention the name cannot be where the name is from.
                let mentions_name = |target: &Path| self.modules[target].paths.contains(&path[index..=index]);
                let mut targets = module.globs.iter().filter_map(|glob| follow(glob, &path[index..]));
                return targets.find(|target| target.last() == Some(name) || mentions_name(target));
            }
            if !importer.starts_with(&current) {
                return Some(current);
            }
        }
        None
    }
}

struct Parser<'a> {
    read_file: ReadFile<'a>,
    parsed: Crate,
}

impl Parser<'_> {
    /// Reads a module from the first of `files` that exists.
    fn file(&mut self, module: &[String], files: &[String]) {
        match files.iter().find_map(|file| (self.read_file)(file)) {
            Some(text) => self.scan(module, text.parse().unwrap()),
            None => assert!(module.is_empty(), "none of {files:?} exists"),
        }
    }

    fn module(&mut self, path: &[String]) -> &mut Module {
        self.parsed.modules.entry(path.to_vec()).or_default()
    }

    fn scan(&mut self, module: &[String], stream: TokenStream) {
        self.module(module);
        let tokens: Vec<_> = stream.into_iter().collect();
        let mut rest = tokens.as_slice();
        while let [first, tail @ ..] = rest {
            rest = match (first, tail) {
                (TokenTree::Group(attribute), _) if is_cfg_test(attribute) => after_item(tail),
                (TokenTree::Group(group), _) => {
                    self.scan(module, group.stream());
                    tail
                }
                (TokenTree::Ident(keyword), [TokenTree::Ident(name), body, tail @ ..])
                    if keyword == "mod" =>
                {
                    let child = [module, &[name.to_string()]].concat();
                    let stem = child.join("/");
                    match body {
                        TokenTree::Group(inline) => self.scan(&child, inline.stream()),
                        _ => self.file(&child, &[format!("{stem}.rs"), format!("{stem}/mod.rs")]),
                    }
                    tail
                }
                // `use<..>` in a return type is not a declaration.
                (TokenTree::Ident(keyword), [next, ..]) if keyword == "use" && !is_punct(next, '<') => {
                    let end = tail.iter().position(|token| is_punct(token, ';')).unwrap_or(tail.len());
                    use_tree(self.module(module), &[], &tail[..end]);
                    &tail[end..]
                }
                (TokenTree::Ident(_), _) => {
                    let (path, tail) = leading_path(rest);
                    self.module(module).paths.insert(path);
                    tail
                }
                // Attributes such as `#[serde(with = "crate::units")]` hold paths in strings.
                (TokenTree::Literal(literal), _) => {
                    let text = literal.to_string();
                    if text.starts_with("\"crate::") || text.starts_with("\"super::") {
                        self.scan(module, text.trim_matches('"').parse().unwrap_or_default());
                    }
                    tail
                }
                (TokenTree::Punct(_), _) => tail,
            };
        }
    }
}

/// Records the paths of a `use` declaration, such as `a::{self, b as c, d::*}`.
fn use_tree(module: &mut Module, prefix: &[String], tokens: &[TokenTree]) {
    let (segments, rest) = leading_path(tokens);
    let mut path = [prefix, &segments].concat();
    path.pop_if(|last| last == "self" && !prefix.is_empty());
    match rest.last() {
        Some(TokenTree::Group(list)) => {
            let list: Vec<_> = list.stream().into_iter().collect();
            for branch in list.split(|token| is_punct(token, ',')).filter(|branch| !branch.is_empty()) {
                use_tree(module, &path, branch);
            }
            return;
        }
        Some(TokenTree::Punct(_star)) => module.globs.push(path.clone()),
        Some(new_name) => drop(module.aliases.insert(new_name.to_string(), path.clone())),
        None => module.aliases.extend(path.last().map(|name| (name.clone(), path.clone()))),
    }
    if !path.is_empty() {
        module.paths.insert(path);
    }
}

/// Splits `a::b::c` from the tokens that follow it.
fn leading_path(mut tokens: &[TokenTree]) -> (Path, &[TokenTree]) {
    let mut path = Path::new();
    while let [TokenTree::Ident(name), rest @ ..] = tokens {
        path.push(name.to_string());
        match rest {
            [first, second, rest @ ..] if is_punct(first, ':') && is_punct(second, ':') => tokens = rest,
            _ => return (path, rest),
        }
    }
    (path, tokens)
}

/// The tokens after the first item, which ends with a semicolon or a block.
fn after_item(tokens: &[TokenTree]) -> &[TokenTree] {
    let is_block =
        |token: &_| matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace);
    let end = tokens.iter().position(|token| is_punct(token, ';') || is_block(token));
    end.map_or(&[], |end| &tokens[end + 1..])
}

fn is_cfg_test(attribute: &Group) -> bool {
    attribute.delimiter() == Delimiter::Bracket && {
        let text = attribute.stream().to_string().replace(' ', "");
        text == "cfg(test)" || text.starts_with("cfg(all(test,")
    }
}

fn is_punct(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == character)
}
