//! The files of one sandbox.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

pub struct Folder {
    root: PathBuf,
    temporary: Option<TempDir>,
}

impl Folder {
    /// Names the files under `root`, and touches none.
    pub fn at(root: &Path) -> Result<Self> {
        Ok(Self { root: std::path::absolute(root)?, temporary: None })
    }

    /// A new folder that goes when this value does.
    pub fn temporary() -> Result<Self> {
        let temporary = TempDir::with_prefix("kfs-sandbox-")?;
        Ok(Self { root: temporary.path().to_owned(), temporary: Some(temporary) })
    }

    /// Leaves a temporary folder in place.
    pub fn keep(&mut self) {
        if let Some(temporary) = &mut self.temporary {
            temporary.disable_cleanup(true);
        }
    }

    /// Removes what an earlier sandbox left, and nothing else.
    pub fn reset(&self) -> Result<()> {
        for file in [self.env(), self.audit_log(), self.aws_calls()] {
            if file.exists() {
                fs::remove_file(file)?;
            }
        }
        for folder in [self.state(), self.logs(), self.bin()] {
            if folder.exists() {
                fs::remove_dir_all(&folder)?;
            }
            // Keys and tokens are kept here.
            let created = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
            created.with_context(|| format!("cannot create {}", folder.display()))?;
        }
        Ok(())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn env(&self) -> PathBuf {
        self.root.join("env")
    }

    pub fn audit_log(&self) -> PathBuf {
        self.root.join("audit.log")
    }

    pub fn aws_calls(&self) -> PathBuf {
        self.root.join("aws-calls.jsonl")
    }

    pub fn state(&self) -> PathBuf {
        self.root.join("state")
    }

    pub fn logs(&self) -> PathBuf {
        self.root.join("log")
    }

    pub fn bin(&self) -> PathBuf {
        self.root.join("bin")
    }
}
