//! Reads `spec.karpenter` and the queue from a running Karpenter's Deployment.

use super::stack::{Import, is_foreign};
use crate::api::{Karpenter, Quantity, Resources};
use crate::desired::karpenter::running::Controller;
use crate::desired::karpenter::{self, CA_BUNDLE_VARIABLE, LEASE_NAME, QUEUE_VARIABLE};
use crate::desired::profiles::COMPUTE_TYPE;
use crate::desired::versions::{NEWEST, OLDEST, Version};
use crate::model::deployment::{Container, DeploymentSpec, Variable};
use crate::model::metadata::Metadata;
use crate::model::quantity::quantity;
use crate::model::{Problem, Reason, Result, listing};

const UPSTREAM_IMAGE: &str = "public.ecr.aws/karpenter/controller";

/// What the chart writes out, though it is Karpenter's default.
pub const CHART_DEFAULTS: [(&str, &str); 13] = [
    ("AMI_REFRESH_INTERVAL", "1m"),
    ("AWS_STS_REGIONAL_ENDPOINTS", "regional"),
    ("BATCH_IDLE_DURATION", "1s"),
    ("BATCH_MAX_DURATION", "10s"),
    ("IGNORE_DRA_REQUESTS", "true"),
    ("LOG_ERROR_OUTPUT_PATHS", "stderr"),
    ("LOG_LEVEL", "info"),
    ("LOG_OUTPUT_PATHS", "stdout"),
    ("MIN_VALUES_POLICY", "Strict"),
    ("PREFERENCE_POLICY", "Respect"),
    ("RESERVED_ENIS", "0"),
    ("SUBNET_REFRESH_INTERVAL", "1m"),
    ("VM_MEMORY_OVERHEAD_PERCENT", "0.075"),
];
const UNUSED: [&str; 2] = ["KARPENTER_SERVICE", "KUBERNETES_MIN_VERSION"];
/// They would override the role, and must not end up in Git.
const CREDENTIALS: [&str; 5] =
    ["AWS_ACCESS_KEY_ID", "AWS_ROLE_ARN", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_WEB_IDENTITY_TOKEN_FILE"];

/// Refuses a Karpenter that cannot be taken over safely.
pub fn check_takeover(controller: Controller) -> Result<()> {
    let is_hidden = |variable: &Variable| variable.name == CA_BUNDLE_VARIABLE && variable.is_indirect();
    if Container::of(controller.container).env.iter().any(is_hidden) {
        return Err(Problem::stalled(
            Reason::SettingHidden,
            format!(
                "the running Karpenter has {CA_BUNDLE_VARIABLE} from a ConfigMap or a Secret, which kfs does not read, and losing it could drift every node"
            ),
            "write the same value into its Deployment first",
        ));
    }
    check_election(controller)
}

/// During a takeover old and new pods run side by side, and only a shared Lease keeps them from both leading.
fn check_election(controller: Controller) -> Result<()> {
    let (settings, metadata) = (controller.settings(), Metadata::of(controller.deployment));
    let usual = [
        ("DISABLE_LEADER_ELECTION", "false"),
        ("LEADER_ELECTION_NAME", LEASE_NAME),
        ("LEADER_ELECTION_NAMESPACE", metadata.namespace.as_str()),
    ];
    for (name, usual) in usual {
        if let Some(value) = settings.get(name).filter(|value| !value.is_empty() && !value.eq_ignore_ascii_case(usual))
        {
            return Err(Problem::stalled(
                Reason::AnotherKarpenter,
                format!("the running Karpenter has {name}={value}, so it and its successor would both lead"),
                "scale its Deployment to zero and remove that setting first; the nodes keep running",
            ));
        }
    }
    Ok(())
}

impl Import {
    pub fn set_controller(&mut self, controller: Controller, running: Version) {
        let version = if running.line() < OLDEST.line() { OLDEST } else { running };
        if version != running {
            self.notes.push(format!(
                "Karpenter {running} is older than kfs supports, so this stack upgrades it to {version}. Read \
                 Karpenter's upgrade guide, and give its role the permissions of {version} first."
            ));
        }
        let (deployment, container) = (DeploymentSpec::of(controller.deployment), Container::of(controller.container));
        let pod = &deployment.template;
        let is_kept = |key: &str| !is_foreign(key) && key != COMPUTE_TYPE && !key.starts_with("checksum/");
        let annotations = pod.metadata.annotations.iter().filter(|(key, _)| is_kept(key));
        let replicas = deployment.replicas.filter(|replicas| ![0, 2].contains(replicas));
        self.spec.karpenter = Karpenter {
            version: Some(version.to_string()),
            allow_untested_version: version.line() > NEWEST.line(),
            namespace: Some(Metadata::of(controller.deployment).namespace),
            replicas: replicas.and_then(|replicas| replicas.min(5).try_into().ok()),
            resources: resources(&container),
            image: Some(repository(container.image)).filter(|repository| *repository != UPSTREAM_IMAGE).map(Into::into),
            image_pull_secrets: pod.spec.image_pull_secrets.iter().map(|secret| secret.name.into()).collect(),
            pod_annotations: annotations.map(|(&key, &value)| (key.into(), value.into())).collect(),
            ..Karpenter::default()
        };
        let mut lost = self.set_settings(controller, version);
        let extras = [
            ("its envFrom", !container.env_from.is_empty()),
            ("its volumes", !pod.spec.volumes.is_empty()),
            ("its other containers", pod.spec.containers.len() + pod.spec.init_containers.len() > 1),
            ("its own pod labels", pod.metadata.labels != deployment.selector.match_labels),
        ];
        lost.extend(extras.into_iter().filter(|(_, has_it)| *has_it).map(|(what, _)| what.to_owned()));
        if !lost.is_empty() {
            self.notes.push(format!(
                "A stack cannot say all that the Deployment does. Karpenter will lose: {}.",
                listing(lost)
            ));
        }
    }

    /// Returns what is not carried over.
    fn set_settings(&mut self, controller: Controller, version: Version) -> Vec<String> {
        let (spec, mut settings) = (&mut self.spec.karpenter, controller.settings());
        let indirect = Container::of(controller.container).env.into_iter().filter(Variable::is_indirect);
        let indirect = indirect.map(|variable| variable.name);
        let mut lost: Vec<String> = indirect
            .filter(|name| !["CPU_REQUESTS", "MEMORY_LIMIT", "SYSTEM_NAMESPACE"].contains(name))
            .map(Into::into)
            .collect();
        lost.extend(CREDENTIALS.into_iter().filter(|name| settings.remove(*name).is_some()).map(String::from));

        let defaults = version.default_gates();
        let gates = settings.remove("FEATURE_GATES").unwrap_or_default();
        for (gate, value) in gates.split(',').filter_map(|pair| pair.split_once('=')) {
            let (gate, on) = (gate.trim(), is_true(value));
            match defaults.get(gate) {
                Some(default) if *default == on => {}
                None if !spec.allow_untested_version => lost.push(format!("the feature gate {gate}")),
                _ => drop(spec.feature_gates.insert(gate.into(), on)),
            }
        }
        spec.isolated_vpc = settings.get("ISOLATED_VPC").is_some_and(|value| is_true(value));
        match settings.remove(QUEUE_VARIABLE).filter(|queue| !queue.is_empty()) {
            Some(queue) => self.spec.interruption.queue_name = Some(queue),
            None => self.spec.interruption.enabled = Some(false),
        }
        settings.retain(|name, value| {
            !karpenter::is_reserved(name)
                && !UNUSED.contains(&name.as_str())
                && !CHART_DEFAULTS.contains(&(name, value))
        });
        spec.env = settings;
        lost
    }
}

/// As Go reads a boolean.
fn is_true(value: &str) -> bool {
    matches!(value.trim(), "1" | "t" | "T" | "true" | "True" | "TRUE")
}

/// Without tag and digest, so that it follows `spec.karpenter.version`.
fn repository(image: &str) -> &str {
    let named = image.split('@').next().unwrap_or(image);
    named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(named, |(repository, _)| repository)
}

/// On Fargate a request is also the limit, so a small request with no limit gives way to the default.
fn resources(Container { resources: live, .. }: &Container) -> Resources {
    let pick = |resource: &str, default: &str| {
        let request = live.requests.get(resource).copied().filter(|request| quantity(request) > quantity(default));
        let size = live.limits.get(resource).copied().or(request);
        size.filter(|size| quantity(size) != quantity(default)).map(|size| Quantity::String(size.into()))
    };
    Resources { cpu: pick("cpu", karpenter::DEFAULT_CPU), memory: pick("memory", karpenter::DEFAULT_MEMORY) }
}
