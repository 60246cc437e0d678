//! Flux: Kustomizations, HelmReleases, flux-operator's kinds, and a whole installation of Flux itself.

mod helm_release;
mod installation;
mod kustomization;
mod operator;
mod spec;

pub use self::helm_release::HelmRelease;
pub use self::installation::Flux;
pub use self::kustomization::Kustomization;
pub use self::operator::{FluxInstance, ResourceSet};
