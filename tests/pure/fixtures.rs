use kfs::api::StackSpec;
use kfs::desired::facts::Cluster;
use serde_json::Value;

pub fn cluster(name: &str, region: &str) -> Cluster {
    Cluster {
        name: name.into(),
        partition: if region.starts_with("cn-") { "aws-cn" } else { "aws" }.into(),
        region: region.into(),
        account: "123456789012".into(),
        minor: 34,
        issuer: format!("oidc.eks.{region}.amazonaws.com/id/0123456789ABCDEF0123456789ABCDEF"),
        security_group_id: "sg-1".into(),
        ..Cluster::default()
    }
}

pub fn demo() -> Cluster {
    cluster("demo", "us-east-1")
}

pub fn spec(mut fields: Value) -> StackSpec {
    fields["clusterName"] = "demo".into();
    serde_json::from_value(fields).unwrap()
}
