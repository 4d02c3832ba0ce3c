//! What changes in AWS around a stack is reported or respected, and not followed.

use aws_sdk_ec2::types::Filter;
use kfs_e2e::harness::{Scenario, eventually, items, text};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_default_subnet_that_loses_its_route_is_reported_and_kept() {
    let s = Scenario::start().await;
    s.stack().apply(json!({"nodePools": [{"name": "default", "rollout": "Automatic"}]})).await.wait_ready().await;
    s.run_app(1).await;
    let zone = s.list("nodeclaim", "").await[0]["metadata"]["labels"]["topology.kubernetes.io/zone"].take();
    let [a, b] = &s.aws.network().private;
    let (cut_off, other) = if zone == a.zone { (&a.id, &b.id) } else { (&b.id, &a.id) };
    let class = async || s.get("ec2nodeclass", "default").await["spec"].take();
    let profiles = async || account(&s).await["fargateProfiles"].take();
    let (nodes, class_before, profiles_before) = (Nodes::now(&s).await, class().await, profiles().await);

    take_route_from(&s, cut_off).await;
    s.stack().reconcile().await;
    assert_eq!(class().await, class_before);
    wait_fresh(&s, "a condition names the subnet and its route", |status| {
        items(&status["conditions"]).iter().any(|condition| {
            let message = text(&condition["message"]);
            (condition["reason"] == "SubnetNoRoute" || message.contains("SubnetNoRoute"))
                && message.contains(cut_off)
                && message.contains("route")
        })
    })
    .await;
    assert_eq!((class().await, profiles().await), (class_before, profiles_before));
    nodes.assert_same(&s, "a lost route").await;

    s.stack().patch(json!({"subnetIds": [other]})).await;
    nodes.wait_replaced(&s, "default").await;
}

#[tokio::test]
async fn a_node_role_stays_while_a_node_groups_profile_holds_it() {
    let s = Scenario::start().await;
    let theirs = s.create_service_role("their-nodes", "ec2.amazonaws.com").await;
    s.bootstrap(&format!("--allow-node-role {theirs}")).await;
    let ours = s.stack().apply(json!({})).await.wait_ready().await["aws"]["nodeRoleArn"].take();
    let (iam, role, profile) = (s.iam(), name_in(&ours), "eks-node-group");
    iam.create_instance_profile().instance_profile_name(profile).send().await.unwrap();
    iam.add_role_to_instance_profile().instance_profile_name(profile).role_name(role).send().await.unwrap();
    let before = account(&s).await["roles"][role].take();

    s.stack().patch(json!({"iam": {"nodeRoleArn": theirs}})).await;
    s.wait_for("ec2nodeclass", "default", |class| class["spec"]["role"] == "their-nodes").await;
    s.stack().wait_ready().await;
    s.stack().reconcile().await;
    assert_eq!(account(&s).await["roles"][role], before);
    assert_eq!(account(&s).await["instanceProfiles"][profile]["roles"], json!([role]));
    assert!(s.aws.is_node_role_authorized(text(&ours)).await.unwrap(), "the group's nodes are still in the cluster");

    iam.remove_role_from_instance_profile().instance_profile_name(profile).role_name(role).send().await.unwrap();
    eventually("the role goes once nothing holds it", async || {
        s.stack().reconcile().await;
        account(&s).await["roles"][role].is_null()
    })
    .await;
}

/// Moves the subnet to a route table of its own, with no default route.
async fn take_route_from(s: &Scenario, subnet: &str) {
    let ec2 = s.ec2();
    let of_subnet = Filter::builder().name("association.subnet-id").values(subnet).build();
    let tables = ec2.describe_route_tables().filters(of_subnet).send().await.unwrap();
    let mut associations = tables.route_tables()[0].associations().iter();
    let old = associations.find(|association| association.subnet_id() == Some(subnet)).unwrap();
    let empty = ec2.create_route_table().vpc_id(&s.aws.network().vpc_id).send().await.unwrap().route_table.unwrap();
    let replace = ec2.replace_route_table_association().set_association_id(old.route_table_association_id.clone());
    replace.set_route_table_id(empty.route_table_id).send().await.unwrap();
}
