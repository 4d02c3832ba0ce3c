//! Karpenter's own pods: whether they run, their version, their size and their zones.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::Observation;
use super::finding::{Findings, Known, Level, command, not_applicable};
use super::site::{Site, container_statuses, is_crashing, is_on_fargate};
use crate::desired::karpenter::running;
use crate::desired::versions::{NEWEST, Version};
use crate::model::fields::{items, text};
use crate::model::quantity::{MIB, quantity};
use crate::model::{Condition, Object, Problem, Reason, Result, listing};
use serde::Deserialize;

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

pub fn pods(seen: &Observation, found: &mut Findings) -> Result<()> {
    let site = &seen.site;
    let all = site.deployments.known()?;
    let Some(live) = all.first() else {
        let fix = "apply a KarpenterFargateStack, or check kubectl's current context";
        found
            .breaking(Reason::NoKarpenter, "the cluster has no Deployment of Karpenter", fix)
            .unless(&[Reason::StackStalled]);
        return Ok(());
    };
    let running: Vec<_> = all.iter().filter(|live| live.spec()["replicas"] != 0).collect();
    if running.len() > 1 {
        let names = listing(running.iter().map(|live| format!("{}/{}", live.namespace(), live.name())));
        let cause = format!("the Deployments {names} are all Karpenters, and they fight over the nodes");
        found.breaking(Reason::AnotherKarpenter, cause, "scale all but one to 0, and leave the CRDs in place");
    }
    let pods = site.karpenter_pods.known()?;
    if pods.iter().any(|pod| is_on_fargate(pod) && is_crashing(pod) && !has_region(pod)) {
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

fn subject(deployment: &Object, pods: &[Object]) -> String {
    let pod = pods.iter().find(|pod| is_crashing(pod)).or(pods.first());
    pod.map_or_else(|| format!("deployment/{}", deployment.name()), |pod| format!("pod/{}", pod.name()))
}

fn trouble(deployment: &Object, pods: &[Object]) -> String {
    if deployment.spec()["replicas"] == 0 {
        return ": it is scaled to 0".into();
    }
    let waiting = pods.iter().flat_map(container_statuses).map(|container| &container["state"]["waiting"]);
    let waiting = waiting.filter_map(|state| Condition::deserialize(state).ok());
    let unscheduled = pods.iter().map(|pod| pod.condition("PodScheduled")).filter(Condition::is_false);
    let mut states = waiting.chain(unscheduled).chain([deployment.condition("ReplicaFailure")]);
    let explained = states.find(|state| !state.reason.is_empty());
    explained.map(|state| format!(": {} {}", state.reason, state.message)).unwrap_or_default()
}

/// On EKS, IRSA's webhook may have added it to the pod.
fn has_region(pod: &Object) -> bool {
    items(&pod.spec()["containers"]).iter().any(|container| {
        let is_region = |variable: &Value| matches!(text(&variable["name"]), "AWS_REGION" | "AWS_DEFAULT_REGION");
        items(&container["env"]).iter().any(is_region) || !items(&container["envFrom"]).is_empty()
    })
}

pub fn version_of(site: &Site) -> Result<Version> {
    running::version_of(site.karpenter()?).ok_or_else(|| {
        let fix = "give its Deployment the label app.kubernetes.io/version";
        Problem::stalled(Reason::UnknownVersion, "Karpenter's image does not name its version", fix)
    })
}

pub fn version(seen: &Observation, found: &mut Findings) -> Result<()> {
    let version = version_of(&seen.site)?;
    if version.major == 0 {
        let cause = format!("Karpenter {version} predates the v1 API, so its pools and classes are not checked");
        found.warning(Reason::UnsupportedVersion, cause, "upgrade it with Karpenter's own migration guide");
    } else if let Some(fault) = version.fault() {
        found.warning(Reason::UnsupportedVersion, format!("Karpenter {version} {fault}"), "upgrade it");
    }
    let minor = seen.site.cluster.known()?.minor;
    if let Some(last) = version.known().map(|known| *known.kubernetes.end()).filter(|last| minor > *last) {
        found.warning(
            Reason::UnsupportedVersion,
            format!("Karpenter {version} supports Kubernetes up to 1.{last}, and the cluster runs 1.{minor}"),
            format!("upgrade Karpenter and its CRDs; the newest that kfs knows is {NEWEST}"),
        );
    }
    Ok(())
}

pub fn size(seen: &Observation, found: &mut Findings) -> Result<()> {
    let site = &seen.site;
    let (live, pods) = (site.karpenter()?, site.karpenter_pods.known()?);
    let field = if live.is_ours() { "spec.karpenter.resources" } else { "controller.resources in the Helm values" };
    let is_recent = |end: &&Value| {
        let finished = text(&end["finishedAt"]).parse::<Timestamp>();
        finished.is_ok_and(|finished| site.now.duration_since(finished) < SignedDuration::from_hours(24))
    };
    for container in pods.iter().flat_map(container_statuses) {
        let mut ends = [&container["state"]["terminated"], &container["lastState"]["terminated"]].into_iter();
        let Some(end) = ends.find(is_recent) else { continue };
        if end["reason"] == "OOMKilled" {
            let cause = "Karpenter ran out of memory within the last day";
            found.add(
                Level::breaking_if(!live.is_available()),
                Reason::OutOfMemory,
                cause,
                format!("raise the memory in {field}"),
            );
        } else if container["ready"] == true && container["restartCount"].as_i64() >= Some(10) {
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
    let resources = &running::controller(live)["resources"];
    let limit = |name: &str| quantity(text(&resources["limits"][name]));
    // A request that is left out defaults to the limit.
    let request = |name: &str| quantity(text(&resources["requests"][name])).or(limit(name));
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

pub fn zones(seen: &Observation, found: &mut Findings) -> Result<()> {
    let site = &seen.site;
    let (live, pods) = (site.karpenter()?, site.karpenter_pods.known()?);
    if !site.is_karpenter_on_fargate()? {
        return Err(not_applicable("Karpenter is not on Fargate"));
    }
    let nodes = site.nodes.known()?;
    let zone = |pod: &Object| nodes.iter().find(|node| pod.spec()["nodeName"] == node.name)?.zone.as_ref();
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
                command("kubectl -n {} delete pod {}", &[last.namespace(), last.name()])
            ),
        );
    }
    Ok(())
}
