//! The versions on offer, and where upstream's files for them are.

use std::path::PathBuf;

/// The chart's tags. 1.15.0 plays a minor newer than any that `kfs` knows.
pub const VERSIONS: [&str; 8] = ["1.9.2", "1.10.2", "1.11.3", "1.12.2", "1.13.1", "1.14.0", "1.14.1", "1.15.0"];

pub fn upstream_data() -> Option<PathBuf> {
    std::env::var_os("KFS_UPSTREAM_DATA").filter(|path| !path.is_empty()).map(PathBuf::from)
}
