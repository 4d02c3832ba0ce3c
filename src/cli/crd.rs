//! `kfs crd`

use std::process::ExitCode;

use super::output::{print, yaml};
use crate::model::Result;

pub fn run() -> Result<ExitCode> {
    print(&yaml(&crate::api::crd())?)?;
    Ok(ExitCode::SUCCESS)
}
