//! The instances of the Karpenter stand-in. EC2 lists and terminates them, but they are kept here,
//! since a launch in moto would slow every scenario.

use wildmatch::WildMatch;

use super::answers::leaves;
use crate::aws::Aws;
use crate::aws::reply::{Error, Reply, Result};
use crate::aws::request::Request;
use crate::aws::xml::Element;

impl Aws {
    pub(crate) fn add_light_instance(
        &self,
        id: &str,
        image: &str,
        instance_type: &str,
        zone: &str,
        tags: &[(&str, &str)],
    ) {
        let now = format!("{:.0}", jiff::Timestamp::now());
        let tags = tags.iter().map(|(key, value)| Element::parent("item", leaves([("key", key), ("value", value)])));
        let mut fields =
            leaves([("instanceId", id), ("imageId", image), ("instanceType", instance_type), ("launchTime", &now)]);
        fields.extend([
            Element::parent("instanceState", leaves([("code", "16"), ("name", "running")])),
            Element::parent("placement", leaves([("availabilityZone", zone)])),
            Element::parent("tagSet", tags.collect()),
        ]);
        self.state().instance_images.insert(id.into(), image.into());
        self.state().light_instances.insert(id.into(), Element::parent("item", fields));
    }

    /// Returns whether there was one.
    pub(crate) fn end_light_instance(&self, id: &str) -> bool {
        self.state().light_instances.remove(id).is_some()
    }
}

/// Adds those that pass the request's filters to the first page of moto's answer.
pub fn add_to(aws: &Aws, request: &Request, described: Reply) -> Result<Reply> {
    if !described.is_success() || !request.text("NextToken").is_empty() || !request.text("InstanceId.1").is_empty() {
        return Ok(described);
    }
    let mut found = Vec::new();
    for instance in aws.state().light_instances.values() {
        if passes_filters(instance, request)? {
            found.push(Element::parent("item", vec![Element::parent("instancesSet", vec![instance.clone()])]));
        }
    }
    if found.is_empty() {
        return Ok(described);
    }
    let mut document = described.to_xml();
    match document.find_mut("reservationSet") {
        Some(groups) => groups.children.extend(found),
        None => document.children.push(Element::parent("reservationSet", found)),
    }
    Ok(Reply::document(&document))
}

/// `None` unless the request is for one of these alone.
pub fn terminate(aws: &Aws, request: &Request) -> Option<Reply> {
    let id = request.text("InstanceId.1");
    let ended = request.text("InstanceId.2").is_empty() && aws.end_light_instance(id);
    let list = Element::parent("instancesSet", vec![Element::parent("item", leaves([("instanceId", id)]))]);
    ended.then(|| Reply::document(&Element::parent("TerminateInstancesResponse", vec![list])))
}

fn passes_filters(instance: &Element, request: &Request) -> Result<bool> {
    let field = |name: String| request.params[name].as_str();
    let tags = instance.list("tagSet").iter();
    for (n, name) in (1..).map_while(|n| Some((n, field(format!("Filter.{n}.Name"))?))) {
        let values: Vec<_> = match (name, name.strip_prefix("tag:")) {
            (_, Some(key)) => tags.clone().filter(|tag| tag.text("key") == key).map(|tag| tag.text("value")).collect(),
            ("tag-key", _) => tags.clone().map(|tag| tag.text("key")).collect(),
            ("instance-id", _) => vec![instance.text("instanceId")],
            ("instance-state-name", _) => vec!["running"],
            _ => return Err(Error::unsupported(&format!("the filter {name} of ec2:DescribeInstances"))),
        };
        let mut patterns = (1..).map_while(|m| field(format!("Filter.{n}.Value.{m}"))).map(WildMatch::new);
        if !patterns.any(|pattern| values.iter().any(|value| pattern.matches(value))) {
            return Ok(false);
        }
    }
    Ok(true)
}
