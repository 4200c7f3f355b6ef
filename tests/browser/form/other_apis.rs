//! Runs of embeddings, reranking and audio, from the form to the result.

use super::{choose_kind, open_form};
use crate::browser::RESULT_ROWS;
use crate::support::{TestDir, sim, wait_for};

#[test]
#[ignore = "needs Chromium"]
fn a_pasted_url_gives_a_run_whose_page_has_the_apis_own_units() {
    let (_sim, url) = sim("--itl-ms 2");
    for (route, unit) in [("embeddings", "texts/s"), ("audio/speech", "TTFA")] {
        let dir = TestDir::new();
        let (_ui, browser) = open_form(&dir);
        browser.fill("#target", &format!("{url}/v1/{route}"));
        choose_kind(&browser, "Concurrency");
        browser.fill("#concurrency", "1");
        browser.fill("#duration", "1s");
        browser.wait_for_text(".launch", "loadline run");
        browser.click("#start", "");
        browser.wait_for_text(RESULT_ROWS, "1 user");
        let page = browser.texts("main").concat();
        assert!(page.contains(unit), "{page}");
        for word in ["TTFT", "TPOT", "first token", "output tokens"] {
            assert!(!page.contains(word), "{word} is on the page:\n{page}");
        }
        browser.press_button("Parquet");
        let is_parquet =
            |file: std::fs::DirEntry| std::fs::read(file.path()).is_ok_and(|bytes| bytes.ends_with(b"PAR1"));
        wait_for(60, || dir.path("downloads").read_dir().is_ok_and(|files| files.flatten().any(is_parquet)));
    }
}
