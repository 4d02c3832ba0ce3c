//! Admission webhooks that refuse what a new node needs while their own pods wait for a node.

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhook;
use k8s_openapi::api::discovery::v1::Endpoint;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use serde::Deserialize;

use super::finding::{Findings, Known};
use super::reader::Reader;
use crate::cluster::Query;
use crate::model::kinds::{ENDPOINT_SLICE, Kind, LEASE, MUTATING_WEBHOOKS, NODE, NODE_CLAIM, POD, VALIDATING_WEBHOOKS};
use crate::model::{Reason, Result, listing};

pub struct Webhook {
    /// Kind and name of its configuration.
    configuration: String,
    name: String,
    namespace: String,
    service: String,
    refuses: Vec<&'static str>,
}

/// Of either kind: a mutating webhook has every field of a validating one.
#[derive(Deserialize)]
struct Configuration {
    metadata: ObjectMeta,
    webhooks: Option<Vec<ValidatingWebhook>>,
}

#[derive(Deserialize)]
struct Slice {
    endpoints: Option<Vec<Endpoint>>,
}

/// Those that fail closed on something vital, and have no ready endpoint.
pub type Seen = Result<Vec<Webhook>>;

pub async fn observe(reader: &Reader<'_>) -> Seen {
    let mut dead = Vec::new();
    for kind in [VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS] {
        let in_the_way = |live: Configuration| {
            let name = format!("{} {}", kind.name, live.metadata.name.unwrap_or_default());
            Some(live.webhooks.iter().flatten().filter_map(|hook| webhook(&name, hook)).collect::<Vec<_>>())
        };
        for hook in reader.kubernetes(reader.kube.collect(Query::all(kind), in_the_way)).await?.into_iter().flatten() {
            let slices = Query::all(ENDPOINT_SLICE)
                .within(&hook.namespace)
                .labels(&format!("kubernetes.io/service-name={}", hook.service));
            let is_ready = |slice: Slice| {
                let mut states = slice.endpoints.into_iter().flatten().map(|to| to.conditions?.ready);
                states.any(|ready| ready != Some(false)).then_some(())
            };
            if reader.kubernetes(reader.kube.collect(slices, is_ready)).await?.is_empty() {
                dead.push(hook);
            }
        }
    }
    Ok(dead)
}

fn webhook(configuration: &str, hook: &ValidatingWebhook) -> Option<Webhook> {
    let service = hook.client_config.service.as_ref().filter(|_| hook.failure_policy.as_deref() != Some("Ignore"))?;
    let is_narrowed = hook
        .namespace_selector
        .iter()
        .chain(&hook.object_selector)
        .any(|selector| *selector != LabelSelector::default());
    let has = |list: &Option<Vec<String>>, wanted: &[&str]| {
        list.iter().flatten().any(|item| matches!(item.as_str(), "*" | "*/*") || wanted.contains(&item.as_str()))
    };
    let covers = |vital: &Kind| {
        // A webhook that spares some pods or leases most likely spares the system's.
        let spares = matches!(*vital, POD | LEASE) && is_narrowed;
        !spares
            && hook.rules.iter().flatten().any(|rule| {
                has(&rule.api_groups, &[vital.group()])
                    && has(&rule.resources, &[vital.plural])
                    && has(&rule.operations, &["CREATE", "UPDATE"])
            })
    };
    let refuses: Vec<_> = [NODE, NODE_CLAIM, POD, LEASE].into_iter().filter(covers).map(|vital| vital.plural).collect();
    (!refuses.is_empty()).then(|| Webhook {
        configuration: configuration.into(),
        name: hook.name.clone(),
        namespace: service.namespace.clone(),
        service: service.name.clone(),
        refuses,
    })
}

pub fn check(seen: &Seen, found: &mut Findings) -> Result<()> {
    for Webhook { configuration, name, namespace, service, refuses } in seen.known()? {
        found.breaking(
            Reason::WebhookBlocksNodes,
            format!(
                "webhook {name} fails closed on {} and its service {namespace}/{service} has no ready pod, \
                 so no new node becomes usable",
                listing(refuses)
            ),
            format!("run its pods on Fargate, or set its failurePolicy to Ignore in {configuration}"),
        );
    }
    Ok(())
}
