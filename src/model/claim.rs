//! The little that kfs needs to know of a NodeClaim. A cluster may have thousands.

use jiff::Timestamp;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    pub name: String,
    pub pool: String,
    pub class: String,
    pub node: Option<String>,
    pub created: Timestamp,
    /// Karpenter's reason, if it has marked the claim Drifted.
    pub drift: Option<String>,
    /// Karpenter has picked it to go, and may still be starting its replacement.
    pub chosen: bool,
    pub deleting: bool,
}

impl Claim {
    /// Drifted, and not already on its way out.
    pub fn awaits_replacement(&self) -> bool {
        self.drift.is_some() && !self.deleting
    }
}
