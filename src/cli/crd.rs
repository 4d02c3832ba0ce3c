//! `kfs crd`

use std::process::ExitCode;

use crate::model::Result;

pub fn run() -> Result<ExitCode> {
    super::print(&super::yaml(&crate::api::crd())?)?;
    Ok(ExitCode::SUCCESS)
}
