//! Instance types, where they are offered, and made-up prices.

use std::collections::BTreeSet;

use serde_json::json;

use super::answers::{leaves, list_reply};
use crate::aws::Aws;
use crate::aws::reply::Reply;
use crate::aws::xml::Element;
use crate::catalog::{INSTANCE_TYPES, InstanceType};

const SPOT_DISCOUNT: f64 = 0.4;

pub fn instance_types() -> Reply {
    list_reply("instanceTypeSet", INSTANCE_TYPES.iter().map(describe))
}

fn describe(machine: &InstanceType) -> Vec<Element> {
    let arch = if machine.arch() == "arm64" { "arm64" } else { "x86_64" };
    let card = Element::parent("item", leaves([("networkCardIndex", "0"), ("maximumNetworkInterfaces", "3")]));
    let mut network = leaves([
        ("defaultNetworkCardIndex", "0"),
        ("maximumNetworkInterfaces", "3"),
        ("ipv4AddressesPerInterface", "10"),
        ("enaSupport", "required"),
        ("encryptionInTransitSupported", "true"),
    ]);
    network.push(Element::parent("networkCards", vec![card]));
    let mut fields = leaves([("instanceType", machine.name()), ("hypervisor", "nitro")]);
    fields.extend([
        Element::parent("supportedUsageClasses", leaves([("item", "on-demand"), ("item", "spot")])),
        Element::parent("processorInfo", vec![Element::parent("supportedArchitectures", leaves([("item", arch)]))]),
        Element::parent("vCpuInfo", leaves([("defaultVCpus", &(machine.capacity.millicpu / 1000).to_string())])),
        Element::parent("memoryInfo", leaves([("sizeInMiB", &(machine.capacity.memory >> 20).to_string())])),
        Element::parent("networkInfo", network),
    ]);
    fields
}

pub fn offerings(aws: &Aws) -> Reply {
    let offerings = in_each_zone(aws).map(|(machine, _, zone)| {
        leaves([("instanceType", machine.name()), ("locationType", "availability-zone"), ("location", zone)])
    });
    list_reply("instanceTypeOfferingSet", offerings)
}

pub fn spot_prices(aws: &Aws) -> Reply {
    let prices = in_each_zone(aws).map(|(machine, price, zone)| {
        leaves([
            ("instanceType", machine.name()),
            ("availabilityZone", zone),
            ("spotPrice", &(price * SPOT_DISCOUNT).to_string()),
            ("timestamp", "2026-01-01T00:00:00Z"),
        ])
    });
    list_reply("spotPriceHistorySet", prices)
}

pub fn on_demand_prices() -> Reply {
    let products = priced().map(|(machine, price)| {
        let dimensions = json!({"hour": {"pricePerUnit": {"USD": price.to_string()}}});
        let product = json!({
            "product": {"attributes": {"instanceType": machine.name()}},
            "terms": {"OnDemand": {"offer": {"priceDimensions": dimensions}}},
        });
        product.to_string()
    });
    Reply::json(&json!({"PriceList": products.collect::<Vec<_>>()}))
}

/// Prices rise in the catalogue's order.
fn priced() -> impl Iterator<Item = (&'static InstanceType, f64)> {
    INSTANCE_TYPES.iter().zip((100..).map(|thousandths| f64::from(thousandths) / 1000.0))
}

fn in_each_zone(aws: &Aws) -> impl Iterator<Item = (&'static InstanceType, f64, &str)> {
    let zones = BTreeSet::from(aws.network().subnets().map(|subnet| subnet.zone.as_str()));
    zones.into_iter().flat_map(|zone| priced().map(move |(machine, price)| (machine, price, zone)))
}
