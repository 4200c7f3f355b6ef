//! Every link, picture and anchor leads somewhere, and every page can be reached from the index.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use pulldown_cmark::{Event, Tag, TagEnd};

use super::{files_in, markdown, pages_in, project, read};

const INDEX: &str = "docs/README.md";

/// Where a relative link leads: a path from the project's root, and maybe a heading of that page.
#[derive(Debug, PartialEq)]
struct Destination {
    path: PathBuf,
    anchor: Option<String>,
}

impl Destination {
    /// Follows a link from `page`.
    fn new(page: &Path, link: &str) -> Self {
        let (file, anchor) = link.split_once('#').map_or((link, None), |(file, anchor)| (file, Some(anchor)));
        let mut path = page.to_owned();
        if !file.is_empty() {
            path.pop();
        }
        for part in Path::new(file).components() {
            match part {
                Component::ParentDir if path.pop() => {}
                Component::CurDir => {}
                _ => path.push(part),
            }
        }
        Self { path, anchor: anchor.map(String::from) }
    }

    fn exists(&self) -> bool {
        let has_anchor = |anchor: &String| anchors(&read(&self.path)).contains(anchor);
        project().join(&self.path).exists() && self.anchor.as_ref().is_none_or(has_anchor)
    }
}

/// The relative links and pictures of a page.
fn links(page: &Path) -> Vec<Destination> {
    let text = read(page);
    let destinations = markdown(&text).filter_map(|event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url),
        _ => None,
    });
    destinations.filter(|link| !link.contains(':')).map(|link| Destination::new(page, &link)).collect()
}

/// The anchors that GitHub gives to the headings of a page.
fn anchors(page: &str) -> Vec<String> {
    let (mut anchors, mut heading) = (Vec::new(), String::new());
    for event in markdown(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading += &text,
            Event::End(TagEnd::Heading(_)) => {
                let mut plain = heading.to_lowercase().replace(' ', "-");
                plain.retain(|c| c.is_alphanumeric() || "-_".contains(c));
                let numbered = (1..).map(|repeat| format!("{plain}-{repeat}"));
                let unused = [plain.clone()].into_iter().chain(numbered).find(|name| !anchors.contains(name));
                anchors.extend(unused);
            }
            _ => {}
        }
    }
    anchors
}

/// The pages of the manual that a text names by their paths from the project's root.
fn mentions(text: &str) -> impl Iterator<Item = Destination> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && !"/.#-_".contains(c))
        .map(|word| word.trim_end_matches('.'))
        .filter(|word| word.starts_with("docs/") && word.contains(".md"))
        .map(|word| Destination::new(Path::new(""), word))
}

#[test]
fn no_link_or_picture_is_broken() {
    let all: Vec<_> = pages_in("")
        .into_iter()
        .flat_map(|page| links(&page).into_iter().map(move |link| (page.clone(), link)))
        .collect();
    assert!(all.len() > 200, "only {} links were found", all.len());
    let broken: Vec<_> = all.iter().filter(|(_, link)| !link.exists()).collect();
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_page_that_a_file_mentions_exists() {
    let mut all = Vec::new();
    for file in files_in("") {
        let text = fs::read_to_string(project().join(&file)).unwrap_or_default();
        all.extend(mentions(&text).map(|mention| (file.clone(), mention)));
    }
    assert!(all.len() > 10, "only {} mentions were found", all.len());
    let missing: Vec<_> = all.iter().filter(|(_, mention)| !mention.exists()).collect();
    assert!(missing.is_empty(), "{missing:#?}");
}

#[test]
fn the_index_lists_every_page() {
    let listed: BTreeSet<_> = links(Path::new(INDEX)).into_iter().map(|link| link.path).collect();
    let mut unlisted = pages_in("docs");
    unlisted.retain(|page| page != Path::new(INDEX) && !listed.contains(page));
    assert!(unlisted.is_empty(), "add these to {INDEX}: {unlisted:?}");
}

#[test]
fn every_picture_is_on_a_page() {
    let shown: BTreeSet<_> = pages_in("").iter().flat_map(|page| links(page)).map(|link| link.path).collect();
    let mut unused = files_in("docs/images");
    unused.retain(|picture| !shown.contains(picture));
    assert!(unused.is_empty(), "{unused:?}");
}

#[test]
fn anchors_are_spelled_as_on_github() {
    let page = "# A step's `--peak`, 5%\n## Limits\n```sh\n# A comment\n```\n## Limits";
    assert_eq!(anchors(page), ["a-steps---peak-5", "limits", "limits-1"]);
}

#[test]
fn a_missing_file_or_heading_is_noticed() {
    let exists = |link| Destination::new(Path::new(INDEX), link).exists();
    assert!(exists("../README.md") && exists("architecture.md#the-layers") && exists("#guides"));
    assert!(!exists("../nothing.md") && !exists("architecture.md#nothing") && !exists("#nothing"));
}
