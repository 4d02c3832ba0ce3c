//! A Karpenter that someone else installed: a Helm release, with the AWS resources that Terraform or eksctl would make.

use std::fs;

use aws_sdk_eks::types::FargateProfileSelector;
use aws_sdk_eventbridge::types::Target;
use aws_sdk_sqs::types::QueueAttributeName;
use serde_json::{Value, json};

use super::must::Must;
use super::{Scenario, condition, eventually};
use crate::aws::{ACCOUNT, AuthMode};
use crate::registry;

/// Stands in for upstream's rendered chart, for the same namespace, cluster, queue and role.
const OWN_MANIFEST: &str = include_str!("helm_karpenter.yaml");
const DISCOVERY_TAG: &str = "karpenter.sh/discovery";
const EVENTS: [(&str, &str, &str); 5] = [
    ("health", "aws.health", "AWS Health Event"),
    ("spot", "aws.ec2", "EC2 Spot Instance Interruption Warning"),
    ("rebalance", "aws.ec2", "EC2 Instance Rebalance Recommendation"),
    ("state", "aws.ec2", "EC2 Instance State-change Notification"),
    ("reservation", "aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Host {
    /// The nodes `system-1` and `system-2`, which also take CoreDNS.
    NodeGroup,
    /// The profile `system`, which also takes CoreDNS.
    Fargate,
}

/// How Karpenter is installed. Release, Deployment and service account are all named `karpenter`.
#[derive(Clone, Debug)]
pub struct HelmKarpenter {
    pub version: &'static str,
    pub namespace: &'static str,
    pub host: Host,
}

/// The names of what an install made in AWS.
#[derive(Clone, Debug)]
pub struct Installed {
    /// Has one managed policy of the same name.
    pub controller_role: String,
    pub node_role: String,
    /// Exists only with [`Host::Fargate`].
    pub pod_execution_role: String,
    pub queue: String,
    pub queue_arn: String,
    pub queue_url: String,
}

impl HelmKarpenter {
    pub fn on(host: Host) -> Self {
        Self { version: "1.14.1", namespace: "karpenter", host }
    }

    /// A file of upstream's data for this version, if `KFS_UPSTREAM_DATA` is set.
    fn upstream(&self, file: &str) -> Option<String> {
        let path = registry::upstream_data()?.join(self.version).join(file);
        Some(fs::read_to_string(&path).must(&format!("read {}", path.display())))
    }

    fn controller_statements(&self) -> Value {
        match self.upstream("aws.json") {
            Some(text) => {
                let mut data: Value = serde_json::from_str(&text).must("read aws.json");
                data["controllerStatements"].take()
            }
            None => {
                let actions = [
                    "ec2:*",
                    "eks:DescribeCluster",
                    "iam:*InstanceProfile*",
                    "iam:PassRole",
                    "pricing:GetProducts",
                    "sqs:*",
                    "ssm:GetParameter",
                ];
                json!([{"Effect": "Allow", "Action": actions, "Resource": "*"}])
            }
        }
    }
}

impl Scenario {
    /// Installs Karpenter with a pool and a class, both named `default`, and waits until the pool is ready.
    /// The class finds the private subnets and the cluster's security group by their discovery tag.
    pub async fn install_helm_karpenter(&self, how: HelmKarpenter) -> Installed {
        let cluster = self.aws.cluster_name();
        let (queue_arn, queue_url) = self.create_interruption_queue(cluster).await;
        self.create_rules(&queue_arn).await;
        let installed = Installed {
            controller_role: format!("{cluster}-karpenter"),
            node_role: format!("KarpenterNodeRole-{cluster}"),
            pod_execution_role: format!("{cluster}-fargate"),
            queue: cluster.into(),
            queue_arn,
            queue_url,
        };
        self.create_controller_role(&how, &installed.controller_role).await;
        self.create_node_role(&installed.node_role).await;
        self.tag_for_discovery().await;
        match how.host {
            Host::Fargate => self.host_on_fargate(&how, &installed.pod_execution_role).await,
            Host::NodeGroup => {
                for node in ["system-1", "system-2"] {
                    self.add_group_node(node).await.must("add a node");
                }
            }
        }
        self.install_release(&how).await;
        self.create_pool_and_class(&installed.node_role).await;
        installed
    }

    async fn create_controller_role(&self, how: &HelmKarpenter, name: &str) {
        let iam = self.iam();
        let policy = json!({"Version": "2012-10-17", "Statement": how.controller_statements()});
        let create = iam.create_policy().policy_name(name).policy_document(self.localized(&policy.to_string()));
        create.send().await.must("create the controller's policy");
        self.create_role(name, &self.irsa_trust(how.namespace, "karpenter")).await;
        self.attach_policy(name, &self.aws.iam_arn(&format!("policy/{name}"))).await;
        let spot = iam.create_service_linked_role().aws_service_name("spot.amazonaws.com");
        spot.send().await.must("create Spot's role");
    }

    async fn create_node_role(&self, name: &str) {
        let policies = [
            "AmazonEKSWorkerNodePolicy",
            "AmazonEKS_CNI_Policy",
            "AmazonEC2ContainerRegistryPullOnly",
            "AmazonSSMManagedInstanceCore",
        ];
        let service = format!("ec2.{}", self.aws.options().dns_suffix());
        let arn = self.create_service_role(name, &service).await;
        self.attach_aws_policies(name, &policies).await;
        if self.aws.options().auth_mode == AuthMode::ConfigMap {
            let row = json!({"rolearn": arn, "username": "system:node:{{EC2PrivateDNSName}}", "groups": ["system:bootstrappers", "system:nodes"]});
            let metadata = json!({"name": "aws-auth", "namespace": "kube-system"});
            let data = json!({"mapRoles": format!("- {row}\n")});
            self.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})).await;
            return;
        }
        let eks = self.eks();
        let entry = eks.create_access_entry().cluster_name(self.aws.cluster_name()).principal_arn(arn);
        entry.r#type("EC2_LINUX").send().await.must("create the nodes' access entry");
    }

    async fn attach_aws_policies(&self, role: &str, policies: &[&str]) {
        for policy in policies {
            self.attach_policy(role, &format!("arn:{}:iam::aws:policy/{policy}", self.aws.partition())).await;
        }
    }

    async fn attach_policy(&self, role: &str, arn: &str) {
        self.iam().attach_role_policy().role_name(role).policy_arn(arn).send().await.must("attach a policy");
    }

    /// Returns its ARN and URL.
    async fn create_interruption_queue(&self, name: &str) -> (String, String) {
        let arn = format!("arn:{}:sqs:{}:{ACCOUNT}:{name}", self.aws.partition(), self.aws.region());
        let policy = json!({"Version": "2012-10-17", "Statement": [{
            "Effect": "Allow",
            "Principal": {"Service": ["events.amazonaws.com", "sqs.amazonaws.com"]},
            "Action": "sqs:SendMessage",
            "Resource": arn,
        }]});
        let sqs = self.sqs();
        let create = sqs.create_queue().queue_name(name).attributes(QueueAttributeName::Policy, policy.to_string());
        let answer = create.send().await.must("create the queue");
        (arn, answer.queue_url.unwrap_or_default())
    }

    /// `CLUSTER-health`, `CLUSTER-spot` and so on, each with the target `queue`.
    async fn create_rules(&self, queue_arn: &str) {
        let events = self.events();
        for (suffix, source, detail_type) in EVENTS {
            let name = format!("{}-{suffix}", self.aws.cluster_name());
            let pattern = json!({"source": [source], "detail-type": [detail_type]});
            events.put_rule().name(&name).event_pattern(pattern.to_string()).send().await.must("create a rule");
            let target = Target::builder().id("queue").arn(queue_arn).build().must("describe a target");
            events.put_targets().rule(&name).targets(target).send().await.must("add a target");
        }
    }

    async fn tag_for_discovery(&self) {
        let network = self.aws.network();
        let ids = [&network.private[0].id, &network.private[1].id, &network.cluster_security_group_id];
        let tag = aws_sdk_ec2::types::Tag::builder().key(DISCOVERY_TAG).value(self.aws.cluster_name());
        let ec2 = self.ec2();
        let call = ec2.create_tags().set_resources(Some(ids.map(String::clone).into()));
        call.tags(tag.build()).send().await.must("tag the network");
    }

    async fn host_on_fargate(&self, how: &HelmKarpenter, role: &str) {
        let role_arn = self.create_service_role(role, "eks-fargate-pods.amazonaws.com").await;
        self.attach_aws_policies(role, &["AmazonEKSFargatePodExecutionRolePolicy"]).await;
        let selector =
            |namespace, key, value| FargateProfileSelector::builder().namespace(namespace).labels(key, value).build();
        let subnets = self.aws.network().private.iter().map(|subnet| subnet.id.clone());
        let eks = self.eks();
        eks.create_fargate_profile()
            .cluster_name(self.aws.cluster_name())
            .fargate_profile_name("system")
            .pod_execution_role_arn(role_arn)
            .set_subnets(Some(subnets.collect()))
            .selectors(selector(how.namespace, "app.kubernetes.io/name", "karpenter"))
            .selectors(selector("kube-system", "k8s-app", "kube-dns"))
            .send()
            .await
            .must("create the profile");
        eventually("the profile is active", async || {
            self.aws.fargate_profiles().iter().any(|profile| profile.name == "system")
        })
        .await;
        let template = json!({"metadata": {"annotations": {crate::fargate::COMPUTE_TYPE: "fargate"}}});
        self.patch("deployment", "kube-system/coredns", json!({"spec": {"template": template}})).await;
    }

    async fn install_release(&self, how: &HelmKarpenter) {
        let manifest = how.upstream("rendered.yaml").unwrap_or_else(|| OWN_MANIFEST.replace("VERSION", how.version));
        let manifest =
            self.localized(&manifest).replace("namespace: karpenter", &format!("namespace: {}", how.namespace));
        for folder in ["crds", "templates"] {
            fs::create_dir_all(self.folder.root().join("karpenter").join(folder)).must("make the chart's folders");
        }
        let metadata =
            json!({"apiVersion": "v2", "name": "karpenter", "version": how.version, "appVersion": how.version});
        self.write_file("karpenter/Chart.yaml", metadata.to_string());
        self.write_file("karpenter/templates/all.yaml", manifest);
        for (file, crd) in registry::crds(how.version).must("read the CRDs") {
            self.write_file(&format!("karpenter/crds/{file}"), crd);
        }
        self.helm(&format!("install karpenter ./karpenter -n {} --create-namespace", how.namespace)).ok().await;
        self.wait_rolled_out(&format!("{}/karpenter", how.namespace)).await;
        self.wait_rolled_out("kube-system/coredns").await;
    }

    async fn create_pool_and_class(&self, node_role: &str) {
        let by_tag = json!([{"tags": {DISCOVERY_TAG: self.aws.cluster_name()}}]);
        let class = json!({
            "apiVersion": "karpenter.k8s.aws/v1",
            "kind": "EC2NodeClass",
            "metadata": {"name": "default"},
            "spec": {
                "role": node_role,
                "amiSelectorTerms": [{"alias": "al2023@v20260101"}],
                "subnetSelectorTerms": by_tag,
                "securityGroupSelectorTerms": by_tag,
            },
        });
        let pool = json!({
            "apiVersion": "karpenter.sh/v1",
            "kind": "NodePool",
            "metadata": {"name": "default"},
            "spec": {
                "template": {"spec": {
                    "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
                    "requirements": [
                        {"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]},
                        {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["spot", "on-demand"]},
                    ],
                }},
                "limits": {"cpu": 1000},
                "disruption": {"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "1m"},
            },
        });
        self.kubectl("apply -f -").stdin(format!("{class}\n{pool}")).ok().await;
        self.wait_for("nodepool", "default", |pool| condition(pool, "Ready")["status"] == "True").await;
    }

    /// Upstream's data is for the cluster `demo` in us-east-1.
    fn localized(&self, text: &str) -> String {
        text.replace("demo", self.aws.cluster_name())
            .replace("us-east-1", self.aws.region())
            .replace("arn:aws:", &format!("arn:{}:", self.aws.partition()))
    }
}
