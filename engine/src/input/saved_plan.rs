//! A plan that is reviewed now and run later.

use std::path::Path;
use std::sync::Arc;

use kube_unwind_plan::model::saved_plan as model;
use kube_unwind_plan::store::saved_plan as file;

use super::error::FileError;
use super::files::{TextFile, replace_file};
use crate::error::Error;

const MAX_FILE_MIB: u64 = 128;

/// A request, with the cluster and the objects for which it was approved. It holds no value of any Secret.
///
/// [`Cluster::save_plan`](crate::Cluster::save_plan) makes one, and [`Delete::from_plan`](crate::Delete::from_plan)
/// runs it.
#[derive(Clone, Debug)]
pub struct SavedPlan(pub(crate) Arc<model::SavedPlan>);

impl SavedPlan {
    /// Reads a file, or standard input for `-`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let file = TextFile::read(path.as_ref(), MAX_FILE_MIB).map_err(Error::with_default_wording)?;
        Self::parse(&file.name, &file.text)
    }

    /// Reads text, with `name` standing for its file in messages.
    pub fn parse(name: &str, text: &str) -> Result<Self, Error> {
        match file::decode(text) {
            Ok(plan) => Ok(Self(Arc::new(plan))),
            Err(problem) => Err(Error::with_default_wording(FileError::SavedPlan { file: name.into(), problem })),
        }
    }

    /// The contents of its file.
    pub fn to_json(&self) -> String {
        file::encode(&self.0)
    }

    /// Replaces the file whole or not at all.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        let json = self.to_json();
        // It would be reviewed, and then be refused.
        if json.len() as u64 > MAX_FILE_MIB << 20 {
            let file = path.display().to_string();
            return Err(Error::with_default_wording(FileError::TooLarge { file, limit_mib: MAX_FILE_MIB }));
        }
        replace_file(path, json.as_bytes()).map_err(Error::with_default_wording)
    }
}
