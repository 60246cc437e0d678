//! The planner's rules, on clusters that exist only in memory.

mod advice;
mod apply;
mod argo;
mod catalog;
mod damaged_records;
mod external;
mod fuzz;
mod guarantees;
mod inventories;
mod manifests;
mod order;
mod others;
mod output;
mod plans;
mod properties;
mod records;
mod refusals;
mod risks;
mod rules_files;
mod saved_plans;
mod scope;
mod stored;
mod unreadable;
mod warnings;
mod why;
mod world;
