//! The loop: whenever something changes, one pass over everything.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client, Config, ResourceExt};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::cache::{Cache, label};
use super::claims::Instance;
use super::discovery::Discovery;
use super::disruption::Replacement;
use super::leader::{self, LEASE_RENEWAL, Leader};
use super::writer::Writer;
use super::{Shared, interruption, names, pods};
use crate::aws::Aws;
use crate::json::text;

/// Lets a burst of changes arrive, so that it costs one pass.
const BATCH: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(1);

pub struct Cluster {
    pub pods: Cache<Pod>,
    pub nodes: Cache<Node>,
    pub budgets: Cache<PodDisruptionBudget>,
    pub pools: Cache<DynamicObject>,
    pub claims: Cache<DynamicObject>,
    pub classes: Cache<DynamicObject>,
}

/// What outlives a pass.
#[derive(Default)]
pub struct Memory {
    /// By the name of the claim.
    pub instances: BTreeMap<String, Instance>,
    pub replacements: Vec<Replacement>,
    pub discovery: Discovery,
    /// When each object last had each event.
    pub events: BTreeMap<(String, String), Instant>,
}

/// One pass. Its steps are in the files named after them.
pub struct Pass<'a> {
    pub cluster: &'a Cluster,
    pub leader: &'a Leader,
    pub admin: &'a Client,
    pub aws: &'a Aws,
    pub iam: &'a aws_sdk_iam::Client,
    pub ec2: &'a aws_sdk_ec2::Client,
    pub shared: &'a Shared,
    pub memory: &'a mut Memory,
    /// Something failed, or waits for a change that no watch reports.
    pub retry: bool,
}

struct Controller {
    cluster: Cluster,
    config: Config,
    admin: Client,
    aws: Aws,
    iam: aws_sdk_iam::Client,
    ec2: aws_sdk_ec2::Client,
    shared: Arc<Shared>,
    memory: Memory,
    leader: Option<Leader>,
    active: watch::Sender<bool>,
    queue: watch::Sender<Option<String>>,
}

pub fn spawn(config: Config, aws: Aws, shared: Arc<Shared>) -> Result<JoinSet<()>> {
    let admin = Client::try_from(config.clone())?;
    let cluster = Cluster {
        pods: Cache::new(),
        nodes: Cache::new(),
        budgets: Cache::new(),
        pools: Cache::new(),
        claims: Cache::new(),
        classes: Cache::new(),
    };
    let (_, always) = watch::channel(true);
    let (active, while_active) = watch::channel(false);
    let (queue, queue_name) = watch::channel(None);
    let mut tasks = JoinSet::new();
    tasks.spawn(cluster.pods.follow(Api::all(admin.clone()), always, shared.clone()));
    tasks.spawn(cluster.nodes.follow(Api::all(admin.clone()), while_active.clone(), shared.clone()));
    tasks.spawn(cluster.budgets.follow(Api::all(admin.clone()), while_active.clone(), shared.clone()));
    for (cache, kind) in
        [(&cluster.pools, "NodePool"), (&cluster.claims, "NodeClaim"), (&cluster.classes, "EC2NodeClass")]
    {
        tasks.spawn(cache.follow(api(&admin, kind), while_active.clone(), shared.clone()));
    }
    let sdk = aws.stand_in_config();
    tasks.spawn(interruption::listen(aws_sdk_sqs::Client::new(&sdk), queue_name, shared.clone()));
    let (iam, ec2) = (aws_sdk_iam::Client::new(&sdk), aws_sdk_ec2::Client::new(&sdk));
    let memory = Memory::default();
    tasks
        .spawn(Controller { cluster, config, admin, aws, iam, ec2, shared, memory, leader: None, active, queue }.run());
    Ok(tasks)
}

fn api(client: &Client, kind: &str) -> Api<DynamicObject> {
    let group = if kind == "EC2NodeClass" { names::CLASS_GROUP } else { "karpenter.sh" };
    Api::all_with(client.clone(), &ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind)))
}

impl Controller {
    async fn run(mut self) {
        loop {
            let pause = self.tick().await.unwrap_or_else(|error| {
                log(&error);
                RETRY
            });
            let _woken_or_due = tokio::time::timeout(pause, self.shared.wake.notified()).await;
            tokio::time::sleep(BATCH).await;
        }
    }

    /// Returns how long to wait if nothing changes.
    async fn tick(&mut self) -> Result<Duration> {
        self.elect()?;
        let Some(leader) = &mut self.leader else {
            return Ok(LEASE_RENEWAL);
        };
        leader.hold_lease().await?;
        if !self.cluster.is_synced() {
            return Ok(RETRY);
        }
        let mut pass = Pass {
            cluster: &self.cluster,
            leader,
            admin: &self.admin,
            aws: &self.aws,
            iam: &self.iam,
            ec2: &self.ec2,
            shared: &self.shared,
            memory: &mut self.memory,
            retry: false,
        };
        pass.run().await;
        Ok(if pass.retry { RETRY } else { LEASE_RENEWAL })
    }

    fn elect(&mut self) -> Result<()> {
        let sitting = self.leader.as_ref().map(Leader::pod);
        let elected = leader::elect(&self.cluster.pods.all(), sitting).filter(|_| !self.shared.state().paused);
        if elected.as_ref().map(|pod| pod.uid()) != sitting.map(ResourceExt::uid) {
            self.leader = None;
            self.leader = elected.map(|pod| Leader::new(pod, &self.config)).transpose()?;
            self.active.send_replace(self.leader.is_some());
            self.queue.send_replace(
                self.leader.as_ref().and_then(|leader| Some(leader.setting("INTERRUPTION_QUEUE")?.to_owned())),
            );
        }
        Ok(())
    }
}

impl Cluster {
    fn is_synced(&self) -> bool {
        self.nodes.is_synced()
            && self.budgets.is_synced()
            && [&self.pools, &self.claims, &self.classes].iter().all(|cache| cache.is_synced())
    }

    pub fn our_pools(&self) -> Vec<Arc<DynamicObject>> {
        self.pools.all().into_iter().filter(|pool| class_name(pool).is_some()).collect()
    }

    pub fn our_claims(&self) -> Vec<Arc<DynamicObject>> {
        self.claims.all().into_iter().filter(|claim| class_name(claim).is_some()).collect()
    }

    pub fn claims_of(&self, pool: &str) -> Vec<Arc<DynamicObject>> {
        self.claims.all().into_iter().filter(|claim| label(&**claim, names::POOL) == pool).collect()
    }

    pub fn class_of(&self, pool_or_claim: &DynamicObject) -> Option<Arc<DynamicObject>> {
        self.classes.get(class_name(pool_or_claim)?)
    }

    pub fn node_of(&self, claim: &DynamicObject) -> Option<Arc<Node>> {
        self.nodes.get(text(&claim.data["status"]["nodeName"]))
    }

    pub fn pods_on(&self, node: &Node) -> Vec<Arc<Pod>> {
        let name = node.metadata.name.as_deref();
        self.pods.all().into_iter().filter(|pod| pods::node_name(pod) == name).collect()
    }
}

impl<'a> Pass<'a> {
    async fn run(&mut self) {
        self.reconcile_classes().await;
        self.reconcile_pools().await;
        self.mark_drift().await;
        self.handle_interruptions().await;
        self.provision().await;
        self.disrupt().await;
        self.bring_up_claims().await;
        self.terminate().await;
    }

    /// One object's failure does not stop the pass.
    pub fn check(&mut self, outcome: Result<()>) {
        if let Err(error) = outcome {
            log(&error);
            self.retry = true;
        }
    }

    pub fn pools(&self) -> Writer<'a, DynamicObject> {
        Writer { api: api(&self.leader.client, "NodePool"), cache: &self.cluster.pools }
    }

    pub fn claims(&self) -> Writer<'a, DynamicObject> {
        Writer { api: api(&self.leader.client, "NodeClaim"), cache: &self.cluster.claims }
    }

    pub fn classes(&self) -> Writer<'a, DynamicObject> {
        Writer { api: api(&self.leader.client, "EC2NodeClass"), cache: &self.cluster.classes }
    }

    pub fn nodes(&self) -> Writer<'a, Node> {
        Writer { api: Api::all(self.leader.client.clone()), cache: &self.cluster.nodes }
    }
}

/// The class that a pool or claim names, unless it is another provider's, such as EKS Auto Mode's.
pub fn class_name(object: &DynamicObject) -> Option<&str> {
    let spec = &object.data["spec"];
    let reference = spec.get("nodeClassRef").unwrap_or(&spec["template"]["spec"]["nodeClassRef"]);
    (reference["group"] == names::CLASS_GROUP).then(|| text(&reference["name"]))
}

fn log(error: &anyhow::Error) {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) if [404, 409, 429].contains(&status.code) => {
            tracing::debug!("Karpenter stand-in: {error:#}");
        }
        _ => tracing::warn!("Karpenter stand-in: {error:#}"),
    }
}
