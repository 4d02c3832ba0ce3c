//! How many nodes each step replaces, and what comes between two steps.

use kfs::api::RolloutOutcome::{Succeeded, Withdrawn};
use kfs::api::RolloutState::{Blocked, Paused, Pending, Queued, Rolling, Soaking};
use kfs::model::observed::Node;
use serde_json::{Value, json};

use crate::cluster::{DRIFT_HOLD, cpu_limit, merged, node_label, pool};
use crate::fleet::{Fleet, staged};

pub fn canary() -> Value {
    json!({"steps": [1, "50%"], "soak": "30s", "timeout": "1m"})
}

/// How many nodes had been replaced at each soak, until the rollout ended.
fn soaks(fleet: &mut Fleet) -> Vec<usize> {
    let mut counts = Vec::new();
    for _ in 0..100 {
        fleet.tick();
        match fleet.state("a") {
            Some(Soaking) => counts.push(fleet.count("a")),
            None => break,
            _ => {}
        }
    }
    counts.dedup();
    counts
}

#[test]
fn each_step_replaces_its_count_and_soaks_with_the_hold_on() {
    let mut fleet = Fleet::rolling(canary(), 8);
    let shown = fleet.run_until("a", Some(Soaking)).unwrap();
    assert_eq!((shown.step, shown.steps, shown.replaced, shown.nodes), (Some(1), Some(3), Some(1), 7));
    assert_eq!((fleet.holds("a"), fleet.fences()), (DRIFT_HOLD.into(), 7));
    assert_eq!(shown.next_at.unwrap().0.duration_since(fleet.now).as_secs(), 25);
    assert_eq!(soaks(&mut fleet), [1, 4, 8]);
    assert_eq!((fleet.outcomes("a"), fleet.holds("a"), fleet.fences()), (vec![Succeeded], DRIFT_HOLD.into(), 0));
    assert_eq!(fleet.node_writes, 2 * 7);
}

#[test]
fn a_pool_of_one_node_has_one_step() {
    let mut fleet = Fleet::rolling(canary(), 1);
    assert_eq!(fleet.run_until("a", Some(Soaking)).unwrap().steps, Some(1));
    assert_eq!((soaks(&mut fleet), fleet.outcomes("a")), (vec![1], vec![Succeeded]));
}

#[test]
fn drift_that_is_marked_late_does_not_get_past_the_steps() {
    let mut fleet = Fleet::rolling(canary(), 8);
    fleet.settle();
    fleet.claims[0].drift = Some("Drifted".into());
    for _ in 0..3 {
        fleet.step();
        fleet.wait(5);
    }
    assert_eq!(fleet.rollout("a").unwrap().steps, Some(1));
    assert_eq!(soaks(&mut fleet), [1, 4, 8]);
}

#[test]
fn a_step_that_launches_nothing_frees_one_more() {
    let mut fleet = Fleet::rolling(canary(), 8);
    fleet.empty = vec!["a-001".into(), "a-002".into()];
    assert_eq!(soaks(&mut fleet), [3, 4, 8]);
}

#[test]
fn nodes_that_others_take_count_and_nodes_that_are_added_do_not() {
    let mut fleet = Fleet::rolling(canary(), 8);
    fleet.run_until("a", Some(Soaking));
    for taken in ["a-007", "a-008"] {
        fleet.lose(taken);
        (0..3).for_each(|_| fleet.launch("a"));
    }
    assert_eq!(soaks(&mut fleet), [1, 2, 6]);
}

#[test]
fn a_users_own_fence_is_passed_over_and_stays() {
    let mut fleet = Fleet::rolling(json!({"steps": [1], "soak": "30s"}), 3);
    let own = Node { is_ready: true, is_kept: true, is_kept_by_user: true, ..Node::default() };
    fleet.nodes.insert("a-001".into(), own.clone());
    fleet.run_until("a", Some(Soaking));
    fleet.nodes.get_mut("a-003").unwrap().is_kept_by_user = true;
    fleet.withdraw_all();
    fleet.tick();
    assert_eq!((fleet.count("a"), fleet.fences(), fleet.outcomes("a")), (1, 0, vec![Withdrawn]));
    assert_eq!([&fleet.nodes["a-001"], &fleet.nodes["a-003"]], [&own; 2]);
}

#[test]
fn a_fence_that_is_taken_off_returns_the_hold_until_it_stands_again() {
    let mut fleet = Fleet::rolling(canary(), 4);
    fleet.tick();
    fleet.tick();
    fleet.step();
    assert!(fleet.holds("a").is_empty());
    fleet.nodes.get_mut("a-004").unwrap().is_kept = false;
    fleet.step();
    assert_eq!((fleet.holds("a"), fleet.nodes["a-004"].is_kept), (DRIFT_HOLD.into(), true));
}

#[test]
fn with_no_operator_any_rollout_is_held_again_within_a_quarter_of_an_hour() {
    for (minutes, replaced) in [(12, 4), (15, 0)] {
        let mut fleet = Fleet::new(vec![pool("a")], 4);
        fleet.edit_and_approve("a");
        fleet.settle();
        fleet.wait(minutes * 60);
        fleet.karpenter();
        assert_eq!(fleet.count("a"), replaced);
        fleet.run_until("a", None);
        assert_eq!(fleet.count("a"), 4);
    }
}

#[test]
fn a_pause_holds_with_no_operator_and_stops_the_clock() {
    for strategy in [json!({}), canary()] {
        let mut fleet = Fleet::rolling(strategy, 4);
        fleet.settle();
        fleet.claims.iter_mut().for_each(|claim| claim.drift = Some("Drifted".into()));
        while !fleet.holds("a").is_empty() {
            fleet.step();
            fleet.wait(2);
        }
        fleet.pause("a");
        fleet.karpenter();
        fleet.wait(3600);
        fleet.run_for(20);
        assert_eq!((fleet.count("a"), fleet.state("a")), (0, Some(Paused)));
        fleet.resume("a");
        fleet.run_until("a", None);
        assert_eq!((fleet.count("a"), fleet.outcomes("a")), (4, vec![Succeeded]));
    }
}

#[test]
fn a_pause_holds_a_pool_that_is_automatic() {
    let mut fleet = Fleet::new(vec![merged(pool("a"), &json!({"rollout": "Automatic"}))], 2);
    fleet.pause("a");
    fleet.edit_pool("a", &node_label("web"));
    fleet.run_until("a", Some(Paused));
    assert_eq!(fleet.count("a"), 0);
    fleet.resume("a");
    fleet.run_until("a", None);
    fleet.tick();
    assert_eq!((fleet.count("a"), fleet.holds("a").len()), (2, 0));
}

#[test]
fn an_automatic_pool_follows_its_strategy_with_no_approval() {
    let mut fleet = Fleet::new(vec![merged(staged("a", canary()), &json!({"rollout": "Automatic"}))], 4);
    fleet.edit_pool("a", &node_label("web"));
    fleet.tick();
    assert_eq!(soaks(&mut fleet), [1, 2, 4]);
    assert_eq!(fleet.outlook().of("a").unwrap().status.history[0].approved_by.as_deref(), Some("Automatic"));
}

#[test]
fn an_edit_of_the_strategy_keeps_the_rollout_and_a_bad_one_only_holds_it() {
    let mut fleet = Fleet::rolling(canary(), 8);
    let id = fleet.run_until("a", Some(Soaking)).unwrap().id;
    fleet.edit_pool("a", &json!({"strategy": {"steps": [2, 1]}}));
    fleet.run_for(120);
    assert_eq!((fleet.count("a"), fleet.state("a")), (1, Some(Blocked)));
    fleet.edit_pool("a", &json!({"strategy": {"steps": [2, 3]}}));
    assert_eq!(fleet.rollout("a").unwrap().id, id);
    assert_eq!((soaks(&mut fleet), fleet.outcomes("a")), (vec![1, 2, 3, 8], vec![Succeeded]));
}

#[test]
fn a_strategy_that_comes_in_the_middle_takes_over() {
    let mut fleet = Fleet::rolling(json!({}), 8);
    fleet.settle();
    assert_eq!(fleet.state("a"), Some(Rolling));
    fleet.edit_pool("a", &json!({"strategy": canary()}));
    assert_eq!(soaks(&mut fleet), [1, 4, 8]);
}

#[test]
fn nodes_go_only_inside_a_window_also_with_no_operator() {
    let window = json!({"schedule": "0 2 * * *", "duration": "5m", "timeZone": "Europe/Berlin"});
    let mut fleet = Fleet::rolling(json!({"windows": [window], "timeout": "10m"}), 2);
    fleet.run_for(20);
    let shown = fleet.rollout("a").unwrap();
    let opens = shown.next_at.unwrap().0;
    assert_eq!((shown.state, opens.to_string(), fleet.count("a")), (Queued, "2026-01-01T01:00:00Z".into(), 0));
    fleet.now = opens;
    fleet.step();
    assert!(fleet.holds("a").is_empty());
    fleet.wait(300);
    fleet.karpenter();
    fleet.run_for(20);
    assert_eq!((fleet.count("a"), fleet.state("a")), (0, Some(Queued)));
    fleet.wait(24 * 3600 - 320);
    fleet.run_until("a", None);
    assert_eq!(fleet.outcomes("a"), [Succeeded]);
}

#[test]
fn a_pool_waits_for_all_that_it_comes_after() {
    let after = |name, first| staged(name, json!({"after": [first]}));
    let mut fleet = Fleet::new(vec![after("a", "b"), after("b", "c"), staged("c", canary())], 2);
    fleet.edit_pool("c", &node_label("web"));
    fleet.edit_and_approve("a");
    fleet.run_for(60);
    assert_eq!((fleet.state("a"), fleet.state("c"), fleet.count("a")), (Some(Queued), Some(Pending), 0));
    let id = fleet.id("c");
    fleet.approve(&id);
    while fleet.state("c").is_some() {
        assert_eq!(fleet.count("a"), 0);
        fleet.tick();
    }
    fleet.run_until("a", None);
    assert_eq!(fleet.count("a"), 2);
}

#[test]
fn no_more_pools_roll_at_once_than_the_concurrency() {
    let mut fleet = Fleet::new(["a", "b", "c"].map(|name| staged(name, json!({"soak": "20s"}))).into(), 1);
    fleet.spec["rollouts"] = json!({"concurrency": 2});
    ["a", "b", "c"].into_iter().for_each(|name| fleet.edit_and_approve(name));
    fleet.run_until("a", Some(Soaking));
    assert_eq!(["a", "b", "c"].map(|name| fleet.count(name)), [1, 1, 0]);
    assert!(fleet.rollout("c").unwrap().message.unwrap().contains("concurrency is 2, and it waits for a, b"));
    fleet.run_until("c", None);
    assert_eq!(fleet.count("c"), 1);
}

#[test]
fn a_pool_is_retired_by_the_strategy_that_it_had() {
    let mut fleet = Fleet::new(vec![staged("b", json!({})), staged("a", canary())], 4);
    fleet.listed().pop();
    let id = fleet.id("a");
    fleet.approve(&id);
    assert_eq!(soaks(&mut fleet), [1, 2, 4]);
}

#[test]
fn a_static_pool_is_scaled_down_by_its_steps() {
    let fixed = merged(staged("a", canary()), &json!({"spec": {"replicas": 4, "limits": null}}));
    let mut fleet = Fleet::new(vec![staged("b", json!({})), fixed], 4);
    fleet.listed().pop();
    let id = fleet.id("a");
    fleet.approve(&id);
    fleet.run_for(15);
    assert_eq!((fleet.step().of("a").unwrap().shrinks_to, fleet.fences()), (Some(3), 0));
    fleet.lose("a-001");
    fleet.launch("b");
    assert_eq!((fleet.step().of("a").unwrap().shrinks_to, fleet.state("a")), (None, Some(Soaking)));
    fleet.wait(30);
    assert_eq!(fleet.step().of("a").unwrap().shrinks_to, Some(2));
}

#[test]
fn consolidation_after_an_edit_gets_its_chance_step_by_step() {
    let mut fleet = Fleet::new(vec![merged(pool("a"), &json!({"strategy": {"steps": [1]}}))], 3);
    fleet.edit_pool("a", &cpu_limit("200"));
    fleet.settle();
    let id = fleet.id("a");
    fleet.approve(&id);
    fleet.run_for(20);
    assert_eq!((fleet.holds("a").len(), fleet.fences()), (0, 2));
    fleet.wait(300);
    fleet.run_for(20);
    assert_eq!((fleet.holds("a").len(), fleet.fences(), fleet.state("a")), (0, 0, Some(Rolling)));
    fleet.wait(300);
    fleet.run_for(20);
    assert_eq!((fleet.holds("a"), fleet.outcomes("a")), (DRIFT_HOLD.into(), vec![Succeeded]));
}

#[test]
fn a_pool_whose_after_has_a_typo_is_held_until_that_is_corrected() {
    let mut fleet = Fleet::new(vec![staged("a", json!({"after": ["stagng"]})), staged("staging", json!({}))], 2);
    fleet.edit_and_approve("a");
    fleet.run_for(60);
    assert_eq!((fleet.state("a"), fleet.count("a")), (Some(Blocked), 0));
    fleet.edit_pool("a", &json!({"strategy": {"after": ["staging"]}}));
    fleet.run_until("a", None);
    assert_eq!(fleet.count("a"), 2);
}

#[test]
fn old_nodes_that_the_start_did_not_know_of_do_not_widen_a_step() {
    let mut fleet = Fleet::new(vec![staged("a", json!({"steps": [1, 2], "soak": "30s"}))], 6);
    fleet.edit_and_approve("a");
    let unknown = fleet.claims.split_off(4);
    fleet.settle();
    fleet.claims.extend(unknown);
    assert_eq!(soaks(&mut fleet), [1, 2, 6]);
}
