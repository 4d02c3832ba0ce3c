//! Karpenter's own pods: whether they run, their version, their size and their zones.

use std::collections::BTreeSet;

use jiff::SignedDuration;

use super::finding::{Findings, Known, Level, command, not_applicable};
use super::karpenter_pod::{ContainerStatus, KarpenterPod, is_crashing};
use super::site::Site;
use crate::desired::karpenter::running;
use crate::desired::versions::NEWEST;
use crate::model::deployment::DeploymentSpec;
use crate::model::quantity::{MIB, quantity};
use crate::model::{Object, Reason, Result, listing};

/// The findings that say why Karpenter has no ready pod.
const CAUSES_OF_DOWN: [Reason; 16] = [
    Reason::CrdMissing,
    Reason::DnsDeadlock,
    Reason::FargateProfileGone,
    Reason::FargateRoleNotMapped,
    Reason::ImageUnreachable,
    Reason::NoFargateProfile,
    Reason::NoIamRole,
    Reason::NoRegion,
    Reason::OidcProviderMissing,
    Reason::OutOfMemory,
    Reason::PodBeforeProfile,
    Reason::PodIdentityOnFargate,
    Reason::PodRefusedByFargate,
    Reason::ControllerRoleNotFound,
    Reason::VpcEndpointsMissing,
    Reason::WrongIrsaTrust,
];

pub fn pods(site: &Site, found: &mut Findings) -> Result<()> {
    let all = site.deployments.known()?;
    let Some(live) = all.first() else {
        let fix = "apply a KarpenterFargateStack, or check kubectl's current context";
        found
            .breaking(Reason::NoKarpenter, "the cluster has no Deployment of Karpenter", fix)
            .unless(&[Reason::StackStalled]);
        return Ok(());
    };
    let running: Vec<_> = all.iter().filter(|live| !DeploymentSpec::of(live).is_scaled_to_zero()).collect();
    if running.len() > 1 {
        let names = listing(running.iter().map(|live| format!("{}/{}", live.namespace(), live.name())));
        let cause = format!("the Deployments {names} are all Karpenters, and they fight over the nodes");
        found.breaking(Reason::AnotherKarpenter, cause, "scale all but one to 0, and leave the CRDs in place");
    }
    let pods = site.karpenter_pods.known()?;
    if pods.iter().any(|pod| pod.on_fargate && is_crashing(pod) && !pod.has_region) {
        let region = site.cluster.as_ref().map_or("REGION", |cluster| &cluster.region);
        let set =
            command("kubectl -n {} set env deployment/{} AWS_REGION={}", &[live.namespace(), live.name(), region]);
        let cause = "Karpenter crashes and has no AWS_REGION, so it asks instance metadata, which Fargate lacks";
        found.breaking(Reason::NoRegion, cause, format!("run {set}, and add it to controller.env in the Helm values"));
    }
    if !live.is_available() {
        let look = if pods.iter().any(is_crashing) { "logs --previous" } else { "describe" };
        let look = command(&format!("kubectl -n {{}} {look} {{}}"), &[live.namespace(), &subject(live, pods)]);
        let cause = format!("Karpenter has no ready pod, so no node is launched or drained{}", trouble(live, pods));
        found.breaking(Reason::KarpenterDown, cause, format!("correct what {look} shows")).unless(&CAUSES_OF_DOWN);
    }
    Ok(())
}

fn subject(deployment: &Object, pods: &[KarpenterPod]) -> String {
    let pod = pods.iter().find(|pod| is_crashing(pod)).or(pods.first());
    pod.map_or_else(|| format!("deployment/{}", deployment.name()), |pod| format!("pod/{}", pod.name))
}

fn trouble(deployment: &Object, pods: &[KarpenterPod]) -> String {
    if DeploymentSpec::of(deployment).is_scaled_to_zero() {
        return ": it is scaled to 0".into();
    }
    let waiting = pods.iter().flat_map(|pod| &pod.containers).filter_map(ContainerStatus::waiting);
    let unscheduled = pods.iter().map(|pod| &pod.scheduled).filter(|scheduled| scheduled.is_false());
    let refused = deployment.condition("ReplicaFailure");
    let explained = waiting.chain(unscheduled).chain([&refused]).find(|state| !state.reason.is_empty());
    explained.map(|state| format!(": {} {}", state.reason, state.message)).unwrap_or_default()
}

pub fn version(site: &Site, found: &mut Findings) -> Result<()> {
    let version = site.version()?;
    if version.major == 0 {
        let cause = format!("Karpenter {version} predates the v1 API, so its pools and classes are not checked");
        found.warning(Reason::UnsupportedVersion, cause, "upgrade it with Karpenter's own migration guide");
    } else if let Some(fault) = version.fault() {
        found.warning(Reason::UnsupportedVersion, format!("Karpenter {version} {fault}"), "upgrade it");
    }
    let minor = site.cluster.known()?.minor;
    if let Some(last) = version.known().map(|known| *known.kubernetes.end()).filter(|last| minor > *last) {
        found.warning(
            Reason::UnsupportedVersion,
            format!("Karpenter {version} supports Kubernetes up to 1.{last}, and the cluster runs 1.{minor}"),
            format!("upgrade Karpenter and its CRDs; the newest that kfs knows is {NEWEST}"),
        );
    }
    Ok(())
}

pub fn size(site: &Site, found: &mut Findings) -> Result<()> {
    let (live, pods) = (site.karpenter()?, site.karpenter_pods.known()?);
    let field = if live.is_ours() { "spec.karpenter.resources" } else { "controller.resources in the Helm values" };
    let is_recent = |time| site.now.duration_since(time) < SignedDuration::from_hours(24);
    for container in pods.iter().flat_map(|pod| &pod.containers) {
        let Some((end, _)) = container.ends().find(|(_, time)| is_recent(*time)) else { continue };
        if end.reason == "OOMKilled" {
            let cause = "Karpenter ran out of memory within the last day";
            found.add(
                Level::breaking_if(!live.is_available()),
                Reason::OutOfMemory,
                cause,
                format!("raise the memory in {field}"),
            );
        } else if container.ready && container.restart_count >= 10 {
            let logs = command("kubectl -n {} logs --previous deployment/{}", &[live.namespace(), live.name()]);
            let cause = "a Karpenter pod has restarted ten times or more, the last time within a day";
            found.warning(
                Reason::KarpenterRestarts,
                cause,
                format!("read {logs}; if it lost its lease, raise the CPU in {field}"),
            );
        }
    }
    if !site.is_karpenter_on_fargate()? {
        return Ok(());
    }
    let resources = running::container(live).resources;
    let limit = |name: &str| resources.limits.get(name).copied().and_then(quantity);
    // A request that is left out defaults to the limit.
    let request = |name: &str| resources.requests.get(name).copied().and_then(quantity).or(limit(name));
    let (cpu, memory) = (request("cpu").unwrap_or(0.0), request("memory").unwrap_or(0.0));
    if cpu <= 0.25 || memory < 512.0 * MIB {
        found.warning(
            Reason::KarpenterUndersized,
            format!(
                "Karpenter requests {cpu} CPU and {:.0}Mi, and Fargate sizes a pod by its requests. \
                 So small a controller can lose its lease or run out of memory",
                memory / MIB
            ),
            format!("give it at least 1 CPU and 1Gi in {field}, with requests equal to limits"),
        );
    } else if ["cpu", "memory"].into_iter().any(|name| limit(name) > request(name)) {
        let cause = "Karpenter's limits exceed its requests, which adds nothing on Fargate and has crashed containers";
        found.warning(Reason::LimitsExceedRequests, cause, format!("make them equal in {field}"));
    }
    Ok(())
}

pub fn zones(site: &Site, found: &mut Findings) -> Result<()> {
    let (live, pods) = (site.karpenter()?, site.karpenter_pods.known()?);
    if !site.is_karpenter_on_fargate()? {
        return Err(not_applicable("Karpenter is not on Fargate"));
    }
    let nodes = site.nodes.known()?;
    let zone = |pod: &KarpenterPod| nodes.iter().find(|node| pod.node.as_ref() == Some(&node.name))?.zone.as_ref();
    let zones: Option<BTreeSet<&String>> = pods.iter().map(zone).collect();
    if let ([_, .., last], Some(zones)) = (pods.as_slice(), zones)
        && zones.len() == 1
        && live.is_rolled_out()
    {
        found.warning(
            Reason::KarpenterInOneZone,
            format!("every Karpenter pod is in {}, as Fargate ignores topology spread", listing(zones)),
            format!(
                "give its profile subnets in two zones, and replace a pod with {} until it lands in another",
                command("kubectl -n {} delete pod {}", &[&last.namespace, &last.name])
            ),
        );
    }
    Ok(())
}
