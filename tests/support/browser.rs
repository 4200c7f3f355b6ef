//! Headless Chromium, driven through the `chromedriver` on `PATH`.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use fantoccini::actions::{InputSource, KeyAction, KeyActions, MouseActions, PointerAction};
use fantoccini::elements::Element;
use fantoccini::key::Key;
use fantoccini::{Client, ClientBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use super::{Process, wait_for};

const TIMEOUT_S: u64 = 120;
/// chromedriver sometimes ends before it listens, so it is started up to this many times.
const DRIVER_TRIES: usize = 3;
/// The key under which WebDriver returns the id of an element.
const ELEMENT_KEY: &str = "element-6066-11e4-a52e-4f735466cecf";

pub struct Browser {
    client: Client,
    runtime: Runtime,
    _driver: Process,
}

/// Starts chromedriver, and returns it with its port. Returns `None` if it ends without listening.
fn start_driver() -> Option<(Process, String)> {
    let spawned = Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn();
    let mut driver = Process(spawned.expect("chromedriver is on PATH"));
    let mut lines = BufReader::new(driver.0.stdout.take().unwrap()).lines().map_while(Result::ok);
    let port = lines.find_map(|line| {
        Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned())
    })?;
    std::thread::spawn(move || lines.count());
    Some((driver, port))
}

impl Browser {
    pub fn start(downloads: &Path) -> Self {
        let (driver, port) = (0..DRIVER_TRIES).find_map(|_| start_driver()).expect("chromedriver starts");
        let mut arguments = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-dev-shm-usage",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--window-size=1280,900",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        // As root, Chromium starts only without its sandbox.
        if Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout.trim_ascii() == b"0") {
            arguments.push("--no-sandbox");
        }
        let options = json!({"args": arguments, "prefs": {"download.default_directory": downloads}});
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities([("goog:chromeOptions".into(), options)].into_iter().collect());
        let client = runtime.block_on(builder.connect(&format!("http://127.0.0.1:{port}"))).unwrap();
        Self { client, runtime, _driver: driver }
    }

    pub fn go(&self, url: &str) {
        self.runtime.block_on(self.client.goto(url)).unwrap();
    }

    pub fn reload(&self) {
        self.runtime.block_on(self.client.refresh()).unwrap();
    }

    pub fn back(&self) {
        self.runtime.block_on(self.client.back()).unwrap();
    }

    pub fn resize(&self, width: u32, height: u32) {
        self.runtime.block_on(self.client.set_window_size(width, height)).unwrap();
    }

    pub fn url(&self) -> String {
        self.runtime.block_on(self.client.current_url()).unwrap().into()
    }

    pub fn eval(&self, expression: &str) -> Value {
        self.runtime
            .block_on(self.client.execute(&format!("return {expression}"), vec![]))
            .unwrap_or_default()
    }

    /// The text of each element that matches.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let texts = self.eval(&format!(
            "[...document.querySelectorAll({})].map((each) => each.textContent)",
            json!(selector)
        ));
        serde_json::from_value(texts).unwrap_or_default()
    }

    /// Waits for an element that matches and holds `text`.
    #[track_caller]
    pub fn wait_for_text(&self, selector: &str, text: &str) {
        let mut tries = 0;
        wait_for(TIMEOUT_S + 1, || {
            tries += 1;
            assert!(
                tries < TIMEOUT_S * 20,
                "no {text:?} in {selector}, on a page of {:?}",
                self.texts("main")
            );
            self.texts(selector).iter().any(|content| content.contains(text))
        });
    }

    /// The first element that matches and holds `text`. One script both compares the texts and returns the element,
    /// because the page may add or remove other elements between two scripts.
    #[track_caller]
    fn find(&self, selector: &str, text: &str) -> Element {
        let script = format!(
            "[...document.querySelectorAll({})].find((each) => each.textContent.includes({}))",
            json!(selector),
            json!(text)
        );
        loop {
            self.wait_for_text(selector, text);
            if let Some(id) = self.eval(&script)[ELEMENT_KEY].as_str() {
                return Element::from_element_id(self.client.clone(), id.to_owned().into());
            }
        }
    }

    #[track_caller]
    pub fn click(&self, selector: &str, text: &str) {
        self.runtime.block_on(self.find(selector, text).click()).unwrap();
    }

    /// Presses Enter on a button. Unlike a click, that cannot miss a button that moves as the page is updated.
    #[track_caller]
    pub fn press_button(&self, text: &str) {
        self.runtime.block_on(self.find("button", text).send_keys(&Key::Enter)).unwrap();
    }

    /// Types over what a field holds.
    #[track_caller]
    pub fn fill(&self, selector: &str, text: &str) {
        self.send(selector, &format!("\u{e009}a\u{e000}\u{e003}{text}"));
    }

    #[track_caller]
    pub fn send(&self, selector: &str, keys: &str) {
        self.runtime.block_on(self.find(selector, "").send_keys(keys)).unwrap();
    }

    /// Presses a key wherever the focus is.
    pub fn press(&self, key: impl Into<char>) {
        let value = key.into();
        let keys =
            KeyActions::new("keys".into()).then(KeyAction::Down { value }).then(KeyAction::Up { value });
        self.runtime.block_on(self.client.perform_actions(keys)).unwrap();
    }

    #[track_caller]
    pub fn hover(&self, selector: &str) {
        let to =
            PointerAction::MoveToElement { element: self.find(selector, ""), duration: None, x: 0.0, y: 0.0 };
        self.runtime
            .block_on(self.client.perform_actions(MouseActions::new("mouse".into()).then(to)))
            .unwrap();
    }

    /// A PNG of the first element that matches.
    #[track_caller]
    pub fn screenshot(&self, selector: &str) -> Vec<u8> {
        self.runtime.block_on(self.find(selector, "").screenshot()).unwrap()
    }

    pub fn answer_dialog(&self, is_accepted: bool) {
        let answer = async {
            if is_accepted { self.client.accept_alert().await } else { self.client.dismiss_alert().await }
        };
        self.runtime.block_on(answer).unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.runtime.block_on(self.client.clone().close());
    }
}
