//! What Karpenter may do in AWS, by version.
//!
//! It is one inline policy: with a long cluster name it would not fit a managed one.

use serde_json::{Value, json};

use super::facts::Cluster;
use super::statements::{When, allow, document};
use super::versions::{Since, Version};

pub const POOL_TAG: &str = "karpenter.sh/nodepool";
pub const CLASS_TAG: &str = "karpenter.k8s.aws/ec2nodeclass";
const CLUSTER_NAME_TAG: &str = "eks:eks-cluster-name";
const REGION_TAG: &str = "topology.kubernetes.io/region";
pub const QUEUE_ACTIONS: [&str; 3] = ["sqs:DeleteMessage", "sqs:GetQueueUrl", "sqs:ReceiveMessage"];

pub fn policy(cluster: &Cluster, version: Version, node_role_arns: &[String], queue_arns: &[String]) -> Value {
    let queue = (!queue_arns.is_empty())
        .then(|| allow("ReadInterruptions", &QUEUE_ACTIONS, json!(queue_arns), When::default()));
    let statements = instances(cluster, version).into_iter().chain(instance_profiles(cluster, node_role_arns));
    document(statements.chain(discovery(cluster, version)).chain(queue))
}

fn instances(cluster: &Cluster, version: Version) -> [Value; 6] {
    let Cluster { partition, region, name, .. } = cluster;
    let arns = |account: &str, kinds: &[&str]| -> Vec<String> {
        kinds.iter().map(|kind| format!("arn:{partition}:ec2:{region}:{account}:{kind}/*")).collect()
    };
    let ec2 = |kinds: &[&str]| json!(arns("*", kinds));
    let mut inputs = arns("", &["image", "snapshot"]);
    inputs.extend(arns("*", &["security-group", "subnet", "capacity-reservation"]));
    if version.has(Since::PlacementGroups) {
        inputs.extend(arns("*", &["placement-group"]));
    }
    let launched =
        || ec2(&["fleet", "instance", "volume", "network-interface", "launch-template", "spot-instances-request"]);
    let own = || When::default().owned("ResourceTag", name, POOL_TAG);
    let tagged = || When::default().owned("RequestTag", name, POOL_TAG).tag("RequestTag", CLUSTER_NAME_TAG, name);
    let launch = ["ec2:RunInstances", "ec2:CreateFleet"];
    [
        allow("LaunchFromInputs", &launch, json!(inputs), When::default()),
        allow("LaunchFromOwnTemplates", &launch, ec2(&["launch-template"]), own()),
        allow(
            "CreateTagged",
            &["ec2:RunInstances", "ec2:CreateFleet", "ec2:CreateLaunchTemplate"],
            launched(),
            tagged(),
        ),
        allow(
            "TagAtCreation",
            &["ec2:CreateTags"],
            launched(),
            tagged().and(
                "StringEquals",
                "ec2:CreateAction",
                json!(["RunInstances", "CreateFleet", "CreateLaunchTemplate"]),
            ),
        ),
        allow(
            "TagOwnInstances",
            &["ec2:CreateTags"],
            ec2(&["instance"]),
            own().and("StringEqualsIfExists", &format!("aws:RequestTag/{CLUSTER_NAME_TAG}"), json!(name)).and(
                "ForAllValues:StringEquals",
                "aws:TagKeys",
                json!([CLUSTER_NAME_TAG, "karpenter.sh/nodeclaim", "Name"]),
            ),
        ),
        allow(
            "DeleteOwn",
            &["ec2:TerminateInstances", "ec2:DeleteLaunchTemplate"],
            ec2(&["instance", "launch-template"]),
            own(),
        ),
    ]
}

fn instance_profiles(cluster: &Cluster, node_role_arns: &[String]) -> [Value; 6] {
    let Cluster { region, name, .. } = cluster;
    let profiles = || json!(cluster.iam_arn("instance-profile/*"));
    let own = |when: When| when.owned("ResourceTag", name, CLASS_TAG).tag("ResourceTag", REGION_TAG, region);
    let tagged = || {
        When::default().owned("RequestTag", name, CLASS_TAG).tag("RequestTag", CLUSTER_NAME_TAG, name).tag(
            "RequestTag",
            REGION_TAG,
            region,
        )
    };
    // China has used both spellings.
    let to_ec2 = When::default().and(
        "StringEquals",
        "iam:PassedToService",
        json!(["ec2.amazonaws.com", "ec2.amazonaws.com.cn"]),
    );
    [
        allow("PassNodeRoles", &["iam:PassRole"], json!(node_role_arns), to_ec2),
        allow("CreateTaggedProfiles", &["iam:CreateInstanceProfile"], profiles(), tagged()),
        allow("TagOwnProfiles", &["iam:TagInstanceProfile"], profiles(), own(tagged())),
        allow(
            "ChangeOwnProfiles",
            &["iam:AddRoleToInstanceProfile", "iam:RemoveRoleFromInstanceProfile", "iam:DeleteInstanceProfile"],
            profiles(),
            own(When::default()),
        ),
        allow("ReadProfiles", &["iam:GetInstanceProfile"], profiles(), When::default()),
        allow("ListProfiles", &["iam:ListInstanceProfiles"], json!("*"), When::default()),
    ]
}

fn discovery(cluster: &Cluster, version: Version) -> Vec<Value> {
    let Cluster { partition, region, name, .. } = cluster;
    let cluster_arn = cluster.arn("eks", &format!("cluster/{name}"));
    let mut reads = vec![
        "ec2:DescribeCapacityReservations",
        "ec2:DescribeImages",
        "ec2:DescribeInstanceTypeOfferings",
        "ec2:DescribeInstanceTypes",
        "ec2:DescribeInstances",
        "ec2:DescribeLaunchTemplates",
        "ec2:DescribeSecurityGroups",
        "ec2:DescribeSpotPriceHistory",
        "ec2:DescribeSubnets",
    ];
    reads.extend(version.history().flat_map(|minor| minor.ec2_reads));
    let mut statements = vec![
        allow(
            "ReadRegion",
            &reads,
            json!("*"),
            When::default().and("StringEquals", "aws:RequestedRegion", json!(region)),
        ),
        allow("ReadCluster", &["eks:DescribeCluster"], json!(cluster_arn), When::default()),
        allow(
            "ReadAmiAliases",
            &["ssm:GetParameter"],
            json!(format!("arn:{partition}:ssm:{region}::parameter/aws/service/*")),
            When::default(),
        ),
        allow("ReadPrices", &["pricing:GetProducts"], json!("*"), When::default()),
    ];
    if version.has(Since::ZonalShift) {
        let this_cluster =
            When::default().and("StringEquals", "arc-zonal-shift:ResourceIdentifier", json!(cluster_arn));
        statements.push(allow("ReadZonalShift", &["arc-zonal-shift:GetManagedResource"], json!("*"), this_cluster));
    }
    statements
}
