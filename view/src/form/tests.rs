//! What a form keeps when it is stored, when its server changes, and when it lists lengths.

use loadline_shared::load::workload::{ClassMix, Workload};
use loadline_shared::plan::Mode;
use loadline_shared::plan::settings::fields;

use super::{FileRequest, Form, Source, command};
use crate::protocol::ApiKey;

fn form(fields: &[(&'static str, &str)]) -> Form {
    let mut form = Form::default();
    fields.iter().for_each(|&(name, value)| form.set(name, value));
    form
}

fn reloaded(form: &Form, key: &ApiKey) -> Form {
    Form::from_stored(&form.to_stored(key)).unwrap()
}

/// The text of a field after a reload.
fn kept(name: &'static str, text: &str) -> String {
    reloaded(&form(&[(name, text)]), &ApiKey::None).get(name).into()
}

#[test]
fn text_without_a_credential_is_stored_as_it_was_typed() {
    for (name, text) in [
        ("target", " gpu:8000/v1/?api-version=2024-10-21"),
        ("target", "http://gpu:80o0"),
        ("target", "http://[::1"),
        ("target", "gpu:8000/docs#/"),
        ("engine", "a=vllm:\n\nb=transformers:Qwen/Qwen3-0.6B\n"),
        ("engine-option", "a.max_num_seqs=16,\na.tokenizer=some/long-name\na."),
        ("header", "X-Team: a\nX-Api-K"),
        ("extra-body", r#"{"max_tokens": 5 "temperature": 0, "stop": ["é"#),
        ("extra-body", "{max_tokens: 5, temperature: 0}"),
        ("data", "results/uploads/0a1b2c3d4e5f/hf_dump20240731x.jsonl"),
        ("input-tokens", "9.."),
    ] {
        assert_eq!(kept(name, text), text);
    }
}

#[test]
fn a_credential_is_not_stored_whether_or_not_its_text_parses() {
    for (name, text, expected) in [
        ("target", "https://me:PRIVATE@gpu/v1?a=1&sig=PRIVATE", "https://gpu/v1?a=1"),
        ("target", "https://me:PRIVATE", "https://me:…"),
        ("target", "https://me:PRIVATE@", "https://"),
        ("target", "gpu:99999?key=PRIVATE", "gpu:99999"),
        ("target", "gpu:8000/#token=PRIVATE", "gpu:8000/"),
        ("target", "curl -H 'Authorization: Bearer PRIVATE' http://gpu", "curl -H 'Authorization:…"),
        ("target", "sk-PRIVATE0123456789", ""),
        ("engine", "a=http://me:PRIVATE@gpu\nb=http://me:PRIVATE", "a=http://gpu\nb=http://me:…"),
        ("engine-option", "a.api_key=PRIVATE\na.seed=1", "a.seed=1"),
        ("engine-option", "a.extra={\"secret\": \"PRIVATE", "a.extra={\"secret\": \""),
        ("metrics-url", "gpu:9400?token=PRIVATE", "http://gpu:9400/metrics"),
        ("header", "X-Api-Key: PRIVATE\nX-Team: a\nAuthorization PRIVATE\nBearer PRIVATE==", "X-Team: a"),
        ("class-header", "X-Tenant: PRIVATE1q7Zt29mK", ""),
        ("extra-body", r#"{"top_p": 1, "api_key": "PRIVATE"}"#, r#"{"top_p":1}"#),
        (
            "extra-body",
            r#"{"api_key": ["PRIVATE", "PRIVATE x"], "top_p": 1"#,
            r#"{"api_key": ["", ""], "top_p": 1"#,
        ),
        ("extra-body", r#"{"a": "b, "password": "PRIVATE"}"#, r#"{"a": "b, "password": ""}"#),
    ] {
        assert_eq!(kept(name, text), expected);
    }
}

#[test]
fn the_key_is_not_stored_from_any_field() {
    let key = "PRIVATE-plain";
    for field in fields() {
        let stored = form(&[(field.name, &format!("a={key}"))]).to_stored(&ApiKey::Typed(key.into()));
        assert!(!stored.contains("PRIVATE"), "{}", field.name);
    }
}

#[test]
fn the_login_of_a_url_is_not_stored_while_the_simulator_is_chosen() {
    let mut form = Form::default();
    form.aim("http://me:PRIVATE@gpu".into());
    form.choose_sim();
    assert!(!form.to_stored(&ApiKey::None).contains("PRIVATE"));
}

#[test]
fn a_credential_is_named_as_missing_until_it_is_typed_again() {
    let key = ApiKey::Typed("k".into());
    let mut form = reloaded(&reloaded(&form(&[("header", "X-Api-Key: a")]), &key), &ApiKey::None);
    assert_eq!(form.missing_secrets(&ApiKey::None), ["the API key", "the header X-Api-Key"]);
    form.set("header", "x-api-key: b");
    assert_eq!(form.missing_secrets(&key), [""; 0]);
}

#[test]
fn a_stored_form_of_another_version_keeps_the_fields_that_still_exist() {
    let stored = form(&[("seed", "7"), ("api", "soap"), ("salt", "x")]).to_stored(&ApiKey::None);
    let stored = stored.replace("\"salt\"", "\"pepper\"").replace("\"current\":0", "\"current\":9");
    assert_eq!(Form::from_stored(&stored), Some(form(&[("seed", "7")])));
}

#[test]
fn a_stored_form_without_a_class_is_damaged() {
    let mut stored: serde_json::Value = Form::default().to_stored(&ApiKey::None).parse().unwrap();
    stored["classes"] = serde_json::json!([]);
    assert_eq!(Form::from_stored(&stored.to_string()), None);
}

#[test]
fn another_path_on_the_same_server_keeps_the_model() {
    let mut form = form(&[("target", "gpu:8000"), ("model", "m")]);
    form.aim("gpu:8000/v1".into());
    assert_eq!(form.get("model"), "m");
}

#[test]
fn typed_engines_do_not_follow_the_url() {
    let mut form = form(&[("engine", "one=sim")]);
    form.aim("gpu:8000".into());
    assert_eq!(form.get("engine"), "one=sim");
}

#[test]
fn an_opened_plan_has_its_server_in_every_kind_of_run() {
    assert_eq!(Form::open("target.url = 'gpu:8000'").unwrap().get("engine"), "a=http://gpu:8000");
    assert_eq!(Form::open("engine = [{name = 'x', target = 'gpu:8000'}]").unwrap().url(), "http://gpu:8000");
}

fn batch_of_two_lengths() -> Form {
    Form { mode: Mode::Batch, ..form(&[("input-tokens", "16,32..64")]) }
}

#[test]
fn a_saved_batch_opens_with_its_list_of_lengths() {
    let plan = batch_of_two_lengths().plan().unwrap();
    assert_eq!(Form::open(&plan.to_toml().unwrap()).unwrap().get("input-tokens"), "16,32..64");
    assert!(command(&plan).contains("--input-tokens '16,32..64'"), "{}", command(&plan));
}

#[test]
fn two_classes_may_list_the_same_lengths() {
    let mut form = batch_of_two_lengths();
    form.show_class(1, &form.rules());
    form.set("input-tokens", "16,8");
    let names: Vec<String> = form.plan().unwrap().classes.into_iter().map(|class| class.name).collect();
    assert_eq!(names, ["default-16", "default-32..64", "class-2-16", "class-2-8"]);
}

#[test]
fn a_list_of_lengths_is_not_blamed_for_a_missing_engine() {
    let mut form = batch_of_two_lengths();
    form.set("engine", "");
    assert_eq!(form.plan().unwrap_err().into_keys().collect::<Vec<_>>(), ["engine"]);
}

#[test]
fn a_dataset_is_counted_by_the_tokenizer_only_if_that_loads() {
    let mut form = form(&[("data", "rows.txt"), ("tokenizer", "mine.json")]);
    form.set_source(Source::File);
    let uses_tokenizer = |loads: bool| form.file_requests(|_| loads)[0].plan.contains("mine.json");
    assert_eq!([false, true].map(uses_tokenizer), [false, true]);
}

#[test]
fn a_dataset_gives_the_mix_of_its_own_class() {
    let mut form = Form::default();
    form.show_class(1, &form.rules());
    form.set_source(Source::File);
    form.set("data", "rows.txt");
    let (plan, [request]): (_, [FileRequest; 1]) =
        (form.plan().unwrap(), form.file_requests(|_| true).try_into().unwrap());
    let mut read = Workload::synthetic(&Form::default().plan().unwrap()).mix;
    read.classes[0].output_tokens = 99.0;
    let classes = form.mix(&plan, &[(request, read)]).unwrap().classes;
    let figures = |class: ClassMix| (class.share, class.output_tokens);
    assert_eq!(classes.into_iter().map(figures).collect::<Vec<_>>(), [(0.5, 16.0), (0.5, 99.0)]);
}
