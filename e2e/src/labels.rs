//! Labels that more than one stand-in knows.

use std::collections::BTreeMap;

pub const ARCH: &str = "kubernetes.io/arch";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
/// On a pod: the profile that it asks for, and then the one that took it.
pub const PROFILE_LABEL: &str = "eks.amazonaws.com/fargate-profile";
/// A label and a taint of Fargate's nodes, and an annotation that keeps a pod off them.
pub const COMPUTE_TYPE: &str = "eks.amazonaws.com/compute-type";

pub type Labels = BTreeMap<String, String>;

pub fn labels<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Labels {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}
