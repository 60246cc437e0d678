//! Argo CD: Applications and ApplicationSets.

mod application;
mod application_set;
mod deletion;
mod settings;
mod tracking;

pub use self::application::Application;
pub use self::application_set::ApplicationSet;
