//! Finds the Karpenter that the cluster has, and refuses to start a second.

use super::pass::Pass;
use crate::cluster::apply;
use crate::cluster::karpenter::deployments;
use crate::desired::import::{Controller, check_takeover};
use crate::desired::karpenter::running::{controller, version_of};
use crate::desired::karpenter::{CA_BUNDLE_VARIABLE, Identity};
use crate::desired::versions::Version;
use crate::model::{Object, Problem, Reason, Result};

#[derive(Debug)]
pub struct Install {
    pub identity: Identity,
    pub deployment: Option<Object>,
    /// The version that has been serving.
    pub version: Option<Version>,
    /// The CA bundle that it has been serving with, if it was given one.
    pub ca_bundle: Option<String>,
}

impl Install {
    pub(super) async fn find(pass: Pass<'_>) -> Result<Self> {
        let (ledger, namespace) = (pass.ledger(), pass.spec().karpenter.namespace());
        let known =
            ledger.karpenter.filter(|known| known.namespace == namespace).unwrap_or_else(|| Identity::new(namespace));
        let own = pass.kube().get(&known.deployment()).await?;
        // Reading every Deployment is worth it only before Karpenter is started or taken over.
        let mut found = deployments(pass.kube(), !own.as_ref().is_some_and(Object::is_ours)).await?;
        found.retain(|other| own.as_ref().is_none_or(|own| own.uid() != other.uid()));

        let deployment =
            own.or_else(|| Some(found.remove(found.iter().position(|other| other.namespace() == namespace)?)));
        if let Some(rival) = found.first() {
            return Err(Problem::stalled(
                Reason::AnotherKarpenter,
                format!(
                    "Deployment {}/{} is a Karpenter too, and two would fight over the nodes",
                    rival.namespace(),
                    rival.name()
                ),
                "remove it; or take it over with the stack that `kfs import` writes, which names its namespace",
            )
            .at("spec.karpenter.namespace"));
        }
        let identity = deployment.as_ref().map_or(known.clone(), |live| identity_of(live, &known));
        if let Some(live) = &deployment {
            apply::check_owned(&identity.deployment(), live, pass.owner())?;
            if !live.is_ours() {
                check_takeover(Controller { deployment: live, container: controller(live) })?;
            }
        }
        let serving = deployment.as_ref().filter(|live| !live.is_ours() || live.is_available());
        let recorded = ledger.karpenter_version.filter(|_| deployment.as_ref().is_none_or(Object::is_ours));
        let ca_bundle = deployment.as_ref().map_or(ledger.ca_bundle, ca_bundle_of);
        Ok(Self { identity, version: recorded.or(serving.and_then(version_of)), ca_bundle, deployment })
    }

    pub fn is_ours(&self) -> bool {
        self.deployment.as_ref().is_some_and(Object::is_ours)
    }
}

fn ca_bundle_of(deployment: &Object) -> Option<String> {
    let mut settings = Controller { deployment, container: controller(deployment) }.settings();
    settings.remove(CA_BUNDLE_VARIABLE).filter(|bundle| !bundle.is_empty())
}

fn identity_of(live: &Object, known: &Identity) -> Identity {
    // On a Deployment of ours, another account is an edit to undo.
    let account = live.spec()["template"]["spec"]["serviceAccountName"]
        .as_str()
        .filter(|_| !live.is_ours() || live.name() != known.name);
    Identity {
        namespace: live.namespace().into(),
        name: live.name().into(),
        service_account: account.unwrap_or(&known.service_account).into(),
        selector: live.strings("/spec/selector/matchLabels"),
    }
}
