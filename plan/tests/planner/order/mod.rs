//! The rules of the order. Each test names its rule, so that no other rule can make it pass.

mod conflicts;
mod containment;
mod declared;
mod dependence;
mod installations;
mod table;
mod unnamed;

use kube_unwind_plan::teardown::plan::Plan;

use crate::plans::reasons;

/// Asserts that the rule with this code puts one object directly before another, and that the plan has no warning.
#[track_caller]
pub fn assert_rule(code: &str, plan: &Plan, first: &str, then: &str) {
    let found = reasons(plan, first, then);
    assert!(found.contains(&code), "{first} is before {then} because of {found:?}, and not {code}");
    assert_eq!(plan.warnings, []);
}
