//! The app's bundle, and the two kinds of page that are made from it: the shell that is served, and the saved HTML
//! file.

use std::path::PathBuf;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use loadline_shared::base::text::{BIDI_CONTROLS, Invalid, escape_bidi, harmless};
use loadline_shared::plan::ChosenSlo;
use loadline_shared::report::Report;
use loadline_shared::report::compare::{Comparison, Lineup};
use loadline_shared::report::snapshot::{MAX_ROWS, Snapshot, packed};
use loadline_shared::tune::Tune;
use loadline_view::protocol::{
    COMPARISON_ID, PAIRING_ID, PLAIN_ID, Pairing, RUNS_ID, SLO_ATTRIBUTE, SNAPSHOT_ID, TUNE_CHOICES_ID,
    TUNE_ID, TuneChoices, WHAT_IF_ATTRIBUTE,
};
use loadline_view::{export, words};
use quick_xml::escape::escape;
use ring::digest::{SHA256, digest};

use super::read::read_run;
use crate::error;

pub const STYLE: &str = concat!(include_str!("../../assets/app.css"), include_str!("../../assets/form.css"));
pub const WASM_GZIP: &[u8] = include_bytes!("../../assets/app.wasm.gz");
const GLUE: &str = include_str!("../../assets/app.js");
const STAMP: &str = include_str!("../../assets/stamp");

/// The room in a saved page for the snapshots of all its runs, which is about what the largest result takes.
const MAX_SNAPSHOT_BYTES: usize = 15_000_000;

const HEAD: &str = r#"<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 24 24' fill='none' stroke='%23848c99' stroke-width='3'%3E%3Ccircle cx='12' cy='12' r='8'/%3E%3Cpath d='M0 12h24'/%3E%3C/svg%3E">"#;

/// The script that starts a saved page. It decompresses the embedded module itself, because a page on disk may not
/// fetch anything.
const START_SAVED: &str = r#"
(async () => {
  const text = atob(document.getElementById("wasm").textContent);
  const gzip = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) gzip[i] = text.charCodeAt(i);
  const stream = new Blob([gzip]).stream().pipeThrough(new DecompressionStream("gzip"));
  await wasm_bindgen({ module_or_path: await new Response(stream).arrayBuffer() });
})();
"#;

/// A script that escapes bidirectional control characters in all the text that the app draws, as `escape_bidi` does.
/// The data keeps them, so that a form still sends a model's name exactly as the server has it.
fn bidi_guard() -> String {
    let controls = String::from_iter(BIDI_CONTROLS);
    format!(
        r#"
(() => {{
  const controls = /[{}]/g;
  const spell = (control) => "\\u" + control.charCodeAt(0).toString(16).padStart(4, "0");
  const escape = (node) => {{
    const text = node.nodeValue;
    if (text && text.search(controls) >= 0) node.nodeValue = text.replace(controls, spell);
    const tooltip = node.getAttributeNode?.("title");
    if (tooltip) escape(tooltip);
  }};
  const escapeAll = (node) => {{
    escape(node);
    if (node.nodeName !== "TEXTAREA") node.childNodes.forEach(escapeAll);
  }};
  new MutationObserver((changes) => {{
    for (const change of changes) {{
      if (change.type !== "childList") escape(change.target);
      else if (change.target.nodeName !== "TEXTAREA") change.addedNodes.forEach(escapeAll);
    }}
  }}).observe(document, {{ subtree: true, childList: true, characterData: true, attributeFilter: ["title"] }});
}})();
"#,
        escape_bidi(&controls)
    )
}

/// The page that is served for every route of the app. It holds no data.
pub fn shell() -> String {
    format!(
        r#"<!doctype html>
<html lang="en"><head>{HEAD}
<title>loadline</title>
<link rel="stylesheet" href="/app.css">
<script defer src="/app.js"></script>
</head><body><noscript>loadline needs JavaScript and WebAssembly.</noscript></body></html>
"#
    )
}

/// The HTTP entity tag of the bundle.
pub fn tag() -> &'static str {
    static TAG: LazyLock<String> =
        LazyLock::new(|| format!("\"{}\"", hash(&[STAMP, STYLE, &bidi_guard()].concat())));
    &TAG
}

fn hash(text: &str) -> String {
    BASE64.encode(digest(&SHA256, text.as_bytes()))
}

pub fn served_script() -> String {
    format!("{}{GLUE}\nwasm_bindgen({{ module_or_path: \"/app.wasm\" }});\n", bidi_guard())
}

/// One HTML file that holds the run and the app. It opens with `slo` in place of the run's own objectives, and with the
/// encoded question `what_if`, which may be empty. `report` is the run's report under `slo`.
pub fn saved(run: &Snapshot, slo: Option<&ChosenSlo>, what_if: &str, report: &Report) -> String {
    let (mut plain, packed) = (export::plain(run, report), run.pack_with(|| report.clone()));
    if let Err(invalid) = &packed {
        plain += &format!("\n{}", words::sentence(&invalid.to_string()));
    }
    let data = Vec::from_iter(packed.ok().map(|data| (SNAPSHOT_ID, data)));
    let slo = slo.map(ToString::to_string).unwrap_or_default();
    saved_html(
        &words::title(&run.summary.setup),
        &plain,
        &data,
        &[(SLO_ATTRIBUTE, &slo), (WHAT_IF_ATTRIBUTE, what_if)],
    )
}

/// One HTML file that holds the runs of a comparison and the app. It opens with the choices of `pairing`. With
/// `snapshots`, its objectives can be changed. `write` makes the text that is shown where scripts cannot run.
pub fn comparison(
    lineup: &Lineup,
    pairing: &Pairing,
    snapshots: &[String],
    write: fn(&Comparison) -> String,
) -> Result<String, Invalid> {
    let comparison = pairing.compare(lineup)?;
    let title = words::compare::title(&comparison);
    let data =
        [(COMPARISON_ID, lineup.pack()), (PAIRING_ID, packed(pairing)), (RUNS_ID, snapshots.join("\n"))];
    Ok(saved_html(&title, &format!("{title}\n\n{}", write(&comparison)), &data, &[]))
}

/// One HTML file that holds a tune and the app. It opens with `choices`. With the `snapshots` of the tune's sweeps, its
/// objectives can be changed. `plain` is shown where scripts cannot run.
pub fn tune(tune: &Tune, choices: &TuneChoices, snapshots: &[String], plain: &str) -> String {
    let data = [(TUNE_ID, packed(tune)), (TUNE_CHOICES_ID, packed(choices)), (RUNS_ID, snapshots.join("\n"))];
    saved_html(&words::tune::title(tune), plain, &data, &[])
}

/// The packed snapshot of the run in each of the `folders`. There are none if together they are too large for a page.
pub fn snapshots(folders: &[PathBuf]) -> error::Result<Vec<String>> {
    let (mut packed, mut requests, mut bytes) = (Vec::new(), 0, 0);
    for folder in folders {
        let (plan, summary) = read_run(folder)?;
        requests += summary.rows();
        if requests > MAX_ROWS {
            return Ok(Vec::new());
        }
        let snapshot = Snapshot::new(plan, summary).pack()?;
        bytes += snapshot.len();
        if bytes > MAX_SNAPSHOT_BYTES {
            return Ok(Vec::new());
        }
        packed.push(snapshot);
    }
    Ok(packed)
}

/// Assembles a saved page. `data` has the id and the packed contents of each element that the app reads. `plain` is
/// shown if scripts cannot run, or if there is no data. The root gets each of the `attributes` that is not empty.
fn saved_html(title: &str, plain: &str, data: &[(&str, String)], attributes: &[(&str, &str)]) -> String {
    let script = format!("{}{GLUE}{START_SAVED}", bidi_guard());
    let element = |id: &str, data: &str| {
        format!("<script type=\"application/octet-stream\" id=\"{id}\">{data}</script>\n")
    };
    let mut app: String = data.iter().map(|(id, data)| element(id, data)).collect();
    if !data.is_empty() {
        app += &format!("{}<script>{script}</script>", element("wasm", &BASE64.encode(WASM_GZIP)));
    }
    let text = |text: &str| escape(harmless(text)).into_owned();
    let set = attributes.iter().filter(|(_, value)| !value.is_empty());
    let attributes: String = set.map(|(name, value)| format!(r#" {name}="{}""#, text(value))).collect();
    format!(
        r#"<!doctype html>
<html lang="en"{attributes}><head>{HEAD}
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-{script_hash}' 'wasm-unsafe-eval'; style-src 'sha256-{style_hash}'; img-src data:; base-uri 'none'; form-action 'none'">
<title>{title} · loadline</title>
<style>{STYLE}</style>
</head><body><pre id="{PLAIN_ID}">{plain}</pre>
{app}
</body></html>
"#,
        script_hash = hash(&script),
        style_hash = hash(STYLE),
        title = text(title),
        plain = text(plain),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bundle_can_be_inlined_without_escaping() {
        for text in [GLUE, STYLE].map(str::to_lowercase) {
            assert!(!["</script", "</style", "<!--", "\r"].iter().any(|part| text.contains(part)));
        }
    }
}
