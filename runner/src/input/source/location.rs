//! Finds the file or the folder that `--data` names, on this machine or on the hub.

use std::path::{Path, PathBuf};

use loadline_shared::log::workload_info::WorkloadInfo;
use loadline_shared::plan::HubDataset;
use loadline_view::words::warning::files;

use super::Result;
use super::hub::Repository;
use super::media::Folder;

/// Where a dataset is.
pub struct Location {
    /// The dataset's file or folder on this machine.
    pub path: PathBuf,
    /// The folder that the names of its media start from.
    pub folder: Folder,
}

impl Location {
    /// Finds what `--data` names. A dataset on the hub is downloaded, and `workload_info` says which file was chosen.
    pub fn of(data: &str, workload_info: &mut WorkloadInfo) -> Result<Self> {
        let parent = |file: &Path| file.parent().unwrap_or(file).to_owned();
        if let Some(dataset) = HubDataset::of(data)? {
            let repository = Repository::new(dataset)?;
            let (file, warning) = repository.data_file(dataset.path)?;
            workload_info.warnings.extend(warning.map(|warning| files::text(data, warning)));
            if file != dataset.path {
                workload_info.files.push(files::chosen(data, &file));
            }
            let path = repository.fetch(&file)?;
            return Ok(Self { path, folder: Folder::Hub(repository, parent(Path::new(&file))) });
        }
        let path = std::path::absolute(data).unwrap_or(data.into());
        let folder = if path.is_dir() { path.clone() } else { parent(&path) };
        Ok(Self { path, folder: Folder::Local(folder) })
    }
}
