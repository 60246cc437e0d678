//! What is installed, by any installer.

use kube_unwind_plan::installers;
use kube_unwind_plan::render;
use kube_unwind_plan::render::wording::Wording;
use serde::Serialize;

use crate::public::cluster::{Cluster, within};
use crate::public::error::Error;
use crate::public::event::Event;

/// Something that `delete` and `status` accept as a target.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Installation {
    /// Empty if it has none.
    pub namespace: String,
    /// The product that installed it, as in `helm`.
    pub installer: String,
    /// What its installer calls it.
    pub name: String,
    /// How a command line names it, beside `-n`.
    pub target: String,
    /// In the installer's own words.
    pub state: String,
    /// How a command line names it in any namespace, as in `helm:shop/web`.
    #[serde(rename = "qualifiedTarget")]
    pub qualified_target: String,
    /// When its oldest record was created, in RFC 3339.
    pub created: String,
    /// The chart of a Helm release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart: Option<String>,
    /// The version of that chart.
    #[serde(rename = "chartVersion", skip_serializing_if = "Option::is_none")]
    pub chart_version: Option<String>,
}

impl Installation {
    fn of(found: installers::Installation) -> Self {
        Self {
            namespace: found.namespace.as_deref().unwrap_or("").to_owned(),
            installer: found.installer,
            name: found.name,
            target: found.target,
            state: found.state,
            qualified_target: found.qualified_target,
            created: found.created,
            chart: found.chart.as_ref().map(|chart| chart.name.clone()),
            chart_version: found.chart.map(|chart| chart.version),
        }
    }
}

/// The installations that could be found.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Listing {
    /// They are sorted by namespace, installer and name.
    pub installations: Vec<Installation>,
    /// Why the list may be incomplete.
    pub warnings: Vec<String>,
    #[serde(skip)]
    warning_events: Vec<Event>,
}

impl Listing {
    /// The warnings as [`Event::Warning`], which has a code too.
    pub fn warning_events(&self) -> &[Event] {
        &self.warning_events
    }

    fn worded(listing: installers::Listing, wording: &Wording) -> Self {
        Self {
            installations: listing.installations.into_iter().map(Installation::of).collect(),
            warnings: listing.warnings.iter().map(|warning| render::warning::warning(warning, wording)).collect(),
            warning_events: listing.warnings.iter().map(|warning| Event::warning(warning, wording)).collect(),
        }
    }
}

impl Cluster {
    /// The installations of every installer, in one namespace or in all.
    pub async fn list(&self, namespace: Option<&str>) -> Result<Listing, Error> {
        let listing = self.operation("list", self.ask(|view| installers::list(view, within(namespace)))).await?;
        Ok(Listing::worded(listing, &self.wording))
    }
}
