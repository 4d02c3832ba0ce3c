//! Admission webhooks that refuse what a new node needs while their own pods wait for a node.

use serde_json::Value;

use super::Observation;
use super::finding::{Findings, Known};
use super::reader::Reader;
use crate::cluster::Query;
use crate::model::fields::{items, text};
use crate::model::kinds::{ENDPOINT_SLICE, Kind, LEASE, MUTATING_WEBHOOKS, NODE, NODE_CLAIM, POD, VALIDATING_WEBHOOKS};
use crate::model::{Object, Reason, Result, listing};

pub struct Webhook {
    /// Kind and name of its configuration.
    configuration: String,
    name: String,
    namespace: String,
    service: String,
    refuses: Vec<&'static str>,
}

/// Those that fail closed on something vital, and have no ready endpoint.
pub type Seen = Result<Vec<Webhook>>;

pub async fn observe(reader: &Reader<'_>) -> Seen {
    let mut dead = Vec::new();
    for kind in [VALIDATING_WEBHOOKS, MUTATING_WEBHOOKS] {
        let in_the_way = |live: Object| {
            Some(items(&live["webhooks"]).iter().filter_map(|hook| webhook(kind, &live, hook)).collect::<Vec<_>>())
        };
        for hook in reader.kubernetes(reader.kube.collect(Query::all(kind), in_the_way)).await?.into_iter().flatten() {
            let slices = Query::all(ENDPOINT_SLICE)
                .within(&hook.namespace)
                .labels(&format!("kubernetes.io/service-name={}", hook.service));
            let is_ready = |slice: Object| {
                items(&slice["endpoints"]).iter().any(|to| to["conditions"]["ready"] != false).then_some(())
            };
            if reader.kubernetes(reader.kube.collect(slices, is_ready)).await?.is_empty() {
                dead.push(hook);
            }
        }
    }
    Ok(dead)
}

fn webhook(kind: Kind, configuration: &Object, hook: &Value) -> Option<Webhook> {
    let service = hook["clientConfig"].get("service").filter(|_| hook["failurePolicy"] != "Ignore")?;
    let is_narrowed = |field: &str| hook[field].as_object().is_some_and(|selector| !selector.is_empty());
    let has = |list: &Value, wanted: &[&str]| {
        items(list).iter().any(|item| matches!(text(item), "*" | "*/*") || wanted.contains(&text(item)))
    };
    let covers = |vital: &Kind| {
        // A webhook that spares some pods or leases most likely spares the system's.
        let spares =
            matches!(*vital, POD | LEASE) && (is_narrowed("namespaceSelector") || is_narrowed("objectSelector"));
        !spares
            && items(&hook["rules"]).iter().any(|rule| {
                has(&rule["apiGroups"], &[vital.group()])
                    && has(&rule["resources"], &[vital.plural])
                    && has(&rule["operations"], &["CREATE", "UPDATE"])
            })
    };
    let refuses: Vec<_> = [NODE, NODE_CLAIM, POD, LEASE].into_iter().filter(covers).map(|vital| vital.plural).collect();
    (!refuses.is_empty()).then(|| Webhook {
        configuration: format!("{} {}", kind.name, configuration.name()),
        name: text(&hook["name"]).into(),
        namespace: text(&service["namespace"]).into(),
        service: text(&service["name"]).into(),
        refuses,
    })
}

pub fn check(seen: &Observation, found: &mut Findings) -> Result<()> {
    for Webhook { configuration, name, namespace, service, refuses } in seen.webhooks.known()? {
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
