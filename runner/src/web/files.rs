//! Datasets, traces and tokenizers for the app: uploading a file, describing it, and stopping a page from sending this
//! machine's other files to a server of its choice.

use std::path::{Path, PathBuf};
use std::{fs, io};

use axum::body::Body;
use axum::http::StatusCode;
use futures_util::StreamExt;
use loadline_shared::base::text::{Invalid, excerpt};
use loadline_shared::plan::{HubDataset, Plan, check_data_size, file_name};
use loadline_view::protocol::Inspection;
use loadline_view::words;
use ring::digest::{Context, SHA256};
use tokio::io::AsyncWriteExt;

use super::{ApiError, ApiResult};
use crate::input::prompt::PromptSources;
use crate::input::source::Repository;
use crate::store::{Results, UPLOADS};

const MAX_QUOTED_PATH_CHARS: usize = 200;
const MAX_NAME_BYTES: usize = 200;
/// How many bytes of an upload's hash make the name of its folder.
const FOLDER_HASH_BYTES: usize = 6;

/// Saves an upload, and returns its path. The file's folder is named by a hash of the contents, so an upload never
/// replaces a file that a run has used.
pub(super) async fn receive(results: &Results, name: &str, body: Body) -> ApiResult<String> {
    let name = file_name(name);
    if name.len() > MAX_NAME_BYTES
        || name.trim_matches('.').is_empty()
        || name.contains(|c: char| c.is_control() || c == ':')
    {
        return Err(Invalid::value(name, "an allowed file name", "Rename it, and upload it again").into());
    }
    let uploads = results.0.join(UPLOADS);
    let failed = |error: io::Error| {
        let cause = format!("cannot save the file in {}: {error}", uploads.display());
        ApiError::new(StatusCode::INSUFFICIENT_STORAGE, cause, "Check the free space and the permissions")
    };
    fs::create_dir_all(&uploads).map_err(failed)?;
    let (file, temporary) = tempfile::NamedTempFile::new_in(&uploads).map_err(failed)?.into_parts();
    let (mut file, mut digest, mut length) = (tokio::fs::File::from_std(file), Context::new(&SHA256), 0);
    let mut pieces = body.into_data_stream();
    while let Some(piece) = pieces.next().await {
        let piece = piece.map_err(|_| Invalid::new("the upload was interrupted", "Try again"))?;
        length += piece.len() as u64;
        check_data_size(length)?;
        digest.update(&piece);
        file.write_all(&piece).await.map_err(failed)?;
    }
    file.flush().await.map_err(failed)?;
    let hash: String =
        digest.finish().as_ref()[..FOLDER_HASH_BYTES].iter().map(|byte| format!("{byte:02x}")).collect();
    let folder = uploads.join(hash);
    fs::create_dir_all(&folder).map_err(failed)?;
    temporary.persist(folder.join(name)).map_err(|error| failed(error.error))?;
    Ok(folder.join(name).display().to_string())
}

/// Refuses a dataset or a trace, unless it is in the results folder or a run in that folder has used it.
pub(super) fn check_allowed(results: &Results, plan: &mut Plan) -> ApiResult<()> {
    let canonical = |path: &str| fs::canonicalize(path).ok();
    let is_used = |file: &PathBuf| {
        let mut plans = results.runs().filter_map(|run| run.plan().ok());
        plans.any(|mut plan| plan.files_mut().any(|used| canonical(used).as_ref() == Some(file)))
    };
    let is_inside = |file: &Path| results.0.canonicalize().is_ok_and(|results| file.starts_with(results));
    let is_allowed =
        |file: PathBuf| (file.is_file() || file.is_dir()) && (is_inside(&file) || is_used(&file));
    plan.classes.iter().flat_map(|class| &class.data).try_for_each(|data| check_on_hub(results, data))?;
    match plan.files_mut().find(|path| !canonical(path).is_some_and(is_allowed)) {
        Some(path) => Err(Invalid::new(
            format!(
                "the app cannot read {}: it reads only files in the results folder, and files that earlier runs used",
                excerpt(path, MAX_QUOTED_PATH_CHARS)
            ),
            "Upload it, or copy it into the results folder",
        )
        .into()),
        None => Ok(()),
    }
}

/// Refuses a dataset on the hub that needs this machine's token, unless a run in the results folder has used it.
fn check_on_hub(results: &Results, data: &str) -> Result<(), Invalid> {
    let Some(dataset) = HubDataset::of(data)? else { return Ok(()) };
    let mut classes = results.runs().filter_map(|run| run.plan().ok()).flat_map(|plan| plan.classes);
    if classes.any(|class| class.data.as_deref() == Some(data)) || Repository::new(dataset)?.is_public() {
        return Ok(());
    }
    Err(Invalid::new(
        format!(
            "the hub does not offer {} to everyone, or cannot be reached",
            excerpt(data, MAX_QUOTED_PATH_CHARS)
        ),
        "Check the name. The app reads a gated or private dataset only after a run from the command line has used it",
    ))
}

/// Puts a file's name in place of the path that an error begins with. The form shows the path in the file's field.
fn with_file_name(mut problem: Invalid, plan: &mut Plan) -> Invalid {
    let tokenizer = plan.target.tokenizer.clone();
    for path in plan.files_mut().map(|path| path.clone()).chain(tokenizer) {
        if let Some(rest) = problem.cause.strip_prefix(&format!("{path}: ")) {
            problem.cause = format!("cannot use {}: {rest}", file_name(&path));
        }
    }
    problem
}

/// Reads the plan's files, and describes them for the form.
pub(super) fn inspect(results: &Results, mut plan: Plan) -> ApiResult<Inspection> {
    check_allowed(results, &mut plan)?;
    let PromptSources { workload, workload_info, tokenizer, .. } =
        PromptSources::load(&plan).map_err(|error| with_file_name(error.problem, &mut plan))?;
    let warnings = workload_info.warnings.iter().map(|warning| warning.message.replace('\n', " "));
    let lengths = tokenizer.map(|_| words::lengths(&workload_info.lengths, plan.api()));
    Ok(Inspection {
        lines: workload_info.files.iter().cloned().chain(warnings).chain(lengths).collect(),
        mix: workload.mix.clone(),
    })
}
