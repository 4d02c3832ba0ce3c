//! The loop: whenever something changes, one pass over everything.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use kube::{Api, Client, Config, ResourceExt};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::cache::Cache;
use super::cluster::{Cluster, api};
use super::interruption;
use super::leader::{self, LEASE_RENEWAL, Leader};
use super::memory::Memory;
use super::pass::{Pass, log};
use super::shared::Shared;
use crate::aws::Aws;

/// Lets a burst of changes arrive, so that it costs one pass.
const BATCH: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(1);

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
            self.memory.collected_at = None;
            self.shared.state().is_leading = self.leader.is_some();
            self.active.send_replace(self.leader.is_some());
            self.queue.send_replace(
                self.leader.as_ref().and_then(|leader| Some(leader.setting("INTERRUPTION_QUEUE")?.to_owned())),
            );
        }
        Ok(())
    }
}

impl Pass<'_> {
    async fn run(&mut self) {
        self.reconcile_classes().await;
        self.reconcile_pools().await;
        self.mark_drift().await;
        self.handle_interruptions().await;
        self.end_overdue_claims().await;
        self.provision().await;
        self.disrupt().await;
        self.consolidate().await;
        self.bring_up_claims().await;
        self.terminate().await;
        self.collect_instances().await;
        self.shared.state().passes += 1;
    }
}
