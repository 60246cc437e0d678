//! The planner's rules, on clusters that exist only in memory.

mod apply;
mod backends;
mod formats;
mod fuzz;
mod manifests;
mod order;
mod output;
mod properties;
mod scope;
mod world;
