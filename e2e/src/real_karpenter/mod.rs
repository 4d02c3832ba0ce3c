//! Runs a real Karpenter controller in the stand-in's place. See `docs/real-karpenter.md`.

mod nodes;
mod process;

use std::path::PathBuf;

use anyhow::{Context, Result};
use tokio::task::JoinSet;

pub use process::{NAME, beside};

use crate::Folder;
use crate::ailments::Ailments;
use crate::aws::Aws;
use crate::cache::Cache;
use crate::control_plane::Access;

/// The binary that `KFS_KARPENTER_BIN` names.
pub fn binary() -> Option<PathBuf> {
    std::env::var_os("KFS_KARPENTER_BIN").filter(|path| !path.is_empty()).map(PathBuf::from)
}

pub(crate) fn start(
    binary: PathBuf,
    cache: &Cache,
    aws: &Aws,
    ailments: &Ailments,
    access: &Access,
    folder: &Folder,
    tasks: &mut JoinSet<()>,
) -> Result<()> {
    let binary = binary.canonicalize().with_context(|| format!("KFS_KARPENTER_BIN names {}", binary.display()))?;
    let runner = process::Runner {
        binary,
        cache: cache.clone(),
        aws: aws.clone(),
        access: access.clone(),
        state: folder.state(),
        logs: folder.logs(),
    };
    tasks.spawn(runner.run());
    tasks.spawn(nodes::register_instances(cache.client.clone(), aws.clone(), ailments.clone()));
    Ok(())
}
