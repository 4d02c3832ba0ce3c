//! Where the programs that the sandbox runs are found.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    let e2e = Path::new(env!("CARGO_MANIFEST_DIR"));
    e2e.parent().unwrap_or(e2e)
}

/// Looks on `PATH`, then in what `make tools` installed.
pub fn find(name: &str) -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let installed = [".tools/conda/bin", ".tools/venv/bin"].map(|bin| repository().join(bin));
    let found = env::split_paths(&path)
        .chain(installed)
        .map(|folder| folder.join(name))
        .find(|candidate| candidate.is_file())
        .with_context(|| format!("{name} is neither on PATH nor in .tools: run `make tools`"))?;
    Ok(std::path::absolute(found)?)
}

/// The product: `KFS_BIN`, or else the `kfs` beside `kfs-sandbox`.
pub fn kfs() -> Result<PathBuf> {
    // Cargo tells a test where the package's binaries are; the test itself lives elsewhere.
    let kfs = match (env::var_os("KFS_BIN"), env::var_os("CARGO_BIN_EXE_kfs-sandbox")) {
        (Some(kfs), _) => std::path::absolute(kfs)?,
        (None, Some(sandbox)) => Path::new(&sandbox).with_file_name("kfs"),
        (None, None) => env::current_exe()?.with_file_name("kfs"),
    };
    ensure!(kfs.is_file(), "{} is missing: run `cargo build`, or set KFS_BIN", kfs.display());
    Ok(kfs)
}
