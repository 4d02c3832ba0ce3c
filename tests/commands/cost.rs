use kfs::desired::fargate_cost::{Price, Size};
use serde_json::{Value, json};

fn container(cpu: &str, memory: &str) -> Value {
    json!({"resources": {"requests": {"cpu": cpu, "memory": memory}}})
}

fn size(pod: Value) -> Option<(f64, f64)> {
    Size::of_pod(&pod).map(|size| (size.vcpu, size.gb))
}

#[test]
fn requests_round_up_to_a_fargate_size() {
    for (cpu, memory, expected) in [
        ("", "", Some((0.25, 0.5))),
        ("250m", "256M", Some((0.25, 0.5))),
        ("250m", "512Mi", Some((0.25, 1.0))),
        ("250m", "2Gi", Some((0.5, 3.0))),
        ("1", "1700Mi", Some((1.0, 2.0))),
        ("1", "2Gi", Some((1.0, 3.0))),
        ("1", "8Gi", Some((2.0, 9.0))),
        ("5", "17Gi", Some((8.0, 20.0))),
        ("17", "1Gi", None),
    ] {
        assert_eq!(size(json!({"spec": {"containers": [container(cpu, memory)]}})), expected, "{cpu} {memory}");
    }
}

#[test]
fn containers_add_up_unless_an_init_container_is_larger_or_fargate_has_spoken() {
    let containers = [container("200m", "1Gi"), container("300m", "1Gi")];
    assert_eq!(size(json!({"spec": {"containers": containers}})), Some((0.5, 3.0)));
    let spec = json!({"containers": containers, "initContainers": [container("1", "1Mi")]});
    assert_eq!(size(json!({"spec": spec})), Some((1.0, 3.0)));
    let billed = json!({"annotations": {"CapacityProvisioned": "2vCPU 4GB"}});
    assert_eq!(size(json!({"metadata": billed, "spec": spec})), Some((2.0, 4.0)));
}

#[test]
fn a_month_costs_what_aws_lists() {
    let monthly = |vcpu, gb| format!("{:.2}", Price::US_EAST_1.monthly(Size { vcpu, gb }));
    assert_eq!([monthly(0.25, 0.5), monthly(1.0, 2.0)], ["9.01", "36.04"]);
}
