//! An instance that EC2 ended as it launched, which moto cannot produce.

use super::Aws;
use super::reply::Reply;
use super::request::Request;
use super::xml::Element;

impl Aws {
    /// Until [`Self::forget_dead_instance`], EC2 lists one terminated instance of this pool, launched just now.
    pub fn add_dead_instance(&self, pool: &str, code: &str, message: &str) {
        let (leaf, parent) = (Element::leaf, Element::parent);
        let tag = vec![leaf("key", "karpenter.sh/nodepool"), leaf("value", pool)];
        // Times have whole seconds, and it must come after every node so far.
        let launched = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(1);
        let fields = vec![
            leaf("instanceId", "i-0dead0000000000000"),
            leaf("launchTime", &format!("{launched:.0}")),
            parent("instanceState", vec![leaf("name", "terminated")]),
            parent("stateReason", vec![leaf("code", code), leaf("message", &format!("{code}: {message}"))]),
            parent("tagSet", vec![parent("item", tag)]),
        ];
        self.state().dead_instance = Some(parent("item", fields));
    }

    pub fn forget_dead_instance(&self) {
        self.state().dead_instance = None;
    }

    /// The answer, if this asks for terminated instances and there is one.
    pub(super) fn dead_instances(&self, request: &Request) -> Option<Reply> {
        let mut values = request.params.as_object()?.values();
        if request.action != "DescribeInstances" || !values.any(|value| value == "terminated") {
            return None;
        }
        let path = ["instancesSet", "item", "reservationSet", "DescribeInstancesResponse"];
        let wrap = |inner, name| Element::parent(name, vec![inner]);
        let instance = self.state().dead_instance.clone()?;
        Some(Reply::document(&path.into_iter().fold(instance, wrap)))
    }
}
