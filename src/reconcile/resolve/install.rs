//! Finds the Karpenter that the cluster has, and refuses to start a second.

use crate::api::Karpenter;
use crate::cluster::apply;
use crate::cluster::karpenter::deployments;
use crate::cluster::ledger::Ledger;
use crate::desired::image;
use crate::desired::import::{Controller, check_takeover};
use crate::desired::karpenter::running::version_of;
use crate::desired::karpenter::{CA_BUNDLE_VARIABLE, Identity, running};
use crate::desired::tuning::Tuning;
use crate::desired::versions::Version;
use crate::model::{Object, Problem, Reason, Result};
use crate::reconcile::executor::Writer;

#[derive(Debug)]
pub struct Install {
    pub identity: Identity,
    pub deployment: Option<Object>,
    /// The version that has been serving.
    pub version: Option<Version>,
    /// The CA bundle that it has been serving with, if it was given one.
    pub ca_bundle: Option<String>,
    /// There is one, or a stack has had one.
    pub is_known: bool,
    /// The settings in its Deployment, and a digest of those that it was last given by kfs or its earlier manager.
    pub tuning: Option<Tuning>,
    pub settings: Option<String>,
    /// The image that it was last given, if that had a tag or digest of its own.
    pub own_image: Option<String>,
}

impl Install {
    pub(super) async fn find(out: Writer<'_>, spec: &Karpenter, ledger: &Ledger) -> Result<Self> {
        let namespace = spec.namespace();
        let known = ledger
            .karpenter
            .clone()
            .filter(|known| known.namespace == namespace)
            .unwrap_or_else(|| Identity::new(namespace));
        let own = out.kube().get(&known.deployment()).await?;
        // Reading every Deployment is worth it only before Karpenter is started or taken over.
        let mut found = deployments(out.kube(), !own.as_ref().is_some_and(Object::is_ours)).await?;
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
            apply::check_owned(&identity.deployment(), live, out.owner())?;
            if !live.is_ours() {
                check_takeover(Controller::of(live))?;
            }
        }
        let serving = deployment.as_ref().filter(|live| !live.is_ours() || live.is_available());
        let recorded = ledger.karpenter_version.filter(|_| deployment.as_ref().is_none_or(Object::is_ours));
        let settings = deployment.as_ref().map(|live| Controller::of(live).settings());
        let ca_bundle =
            settings.as_ref().map_or(ledger.ca_bundle.as_ref(), |settings| settings.get(CA_BUNDLE_VARIABLE));
        let tuning = settings.clone().map(Tuning::found);
        // What differs from the ledger is a hand edit, and undoing that is no change.
        let is_recorded = ledger.karpenter_settings.is_some() && deployment.as_ref().is_none_or(Object::is_ours);
        let own_image = match (&deployment, image::own(spec.image.as_deref())) {
            _ if is_recorded => ledger.karpenter_image.clone(),
            (Some(live), Some(_)) => Some(running::container(live).image.into()),
            (_, wanted) => wanted.map(Into::into),
        };
        Ok(Self {
            identity,
            version: recorded.or(serving.and_then(version_of)),
            ca_bundle: ca_bundle.filter(|bundle| !bundle.is_empty()).cloned(),
            is_known: deployment.is_some() || ledger.karpenter.is_some(),
            settings: if is_recorded { ledger.karpenter_settings.clone() } else { tuning.as_ref().map(Tuning::digest) },
            tuning,
            own_image,
            deployment,
        })
    }

    /// Whether applying it would start it.
    pub fn is_stopped(&self) -> bool {
        self.deployment.as_ref().is_none_or(|live| live.spec()["replicas"] == 0)
    }

    /// The image to go on with while this one must wait, or is refused.
    pub fn image_instead_of(&self, wanted: Option<&str>) -> Option<String> {
        let running = self.deployment.as_ref().map(|live| running::container(live).image);
        self.own_image.clone().or(running.or(wanted).map(|image| image::repository(image).into()))
    }

    pub fn is_ours(&self) -> bool {
        self.deployment.as_ref().is_some_and(Object::is_ours)
    }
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
