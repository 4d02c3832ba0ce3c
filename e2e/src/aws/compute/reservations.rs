//! Capacity reservations, which moto lacks. Any id names one, with room for every launch.

use super::answers::{leaves, list_reply};
use crate::aws::reply::Reply;
use crate::aws::request::Request;
use crate::aws::xml::Element;
use crate::aws::{ACCOUNT, Aws};
use crate::catalog::INSTANCE_TYPES;

pub fn describe(aws: &Aws, request: &Request) -> Reply {
    let reservation = request.params["CapacityReservationId.1"].as_str().map(|id| {
        leaves([
            ("capacityReservationId", id),
            ("ownerId", ACCOUNT),
            ("state", "active"),
            ("instanceType", INSTANCE_TYPES[0].name()),
            ("availabilityZone", &aws.network().private[0].zone),
            ("availableInstanceCount", "100"),
            ("instanceMatchCriteria", "targeted"),
        ])
    });
    list_reply("DescribeCapacityReservations", "capacityReservationSet", reservation)
}

/// Adds to moto's description of each instance the reservation that it was launched into.
pub fn mark_instances(aws: &Aws, described: Reply) -> Reply {
    let (launched, mut document) = (aws.launched_instances(), described.to_xml());
    let Some(groups) = document.find_mut("reservationSet") else { return described };
    let lists = groups.children.iter_mut().filter_map(|group| group.find_mut("instancesSet"));
    for instance in lists.flat_map(|list| &mut list.children) {
        let launch = launched.iter().find(|launch| launch.id == instance.text("instanceId"));
        if let Some(id) = launch.and_then(|launch| launch.reservation.as_deref()) {
            let only = leaves([("capacityReservationPreference", "capacity-reservations-only")]);
            instance.children.push(Element::leaf("capacityReservationId", id));
            instance.children.push(Element::parent("capacityReservationSpecification", only));
        }
    }
    Reply::document(&document)
}
