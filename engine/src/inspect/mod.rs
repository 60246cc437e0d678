//! The questions that change nothing: what is installed, how far it has come, why it is stuck, and what is left over.

pub mod leftovers;
pub mod listing;
pub mod merge;
pub mod snapshot;

use jiff::Timestamp;
use kube_unwind_plan::inspect::{explain, status, why};
use kube_unwind_plan::k8s::catalog::KindError;
use kube_unwind_plan::k8s::identity::Within;
use kube_unwind_plan::k8s::kinds::{NAMESPACE, POD};
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::model::error::{InputError, Result as Planned};
use kube_unwind_plan::model::options::Options;
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::model::request::Request;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::model::target;
use kube_unwind_plan::render;
use kube_unwind_plan::render::explain::Explanation;
use kube_unwind_plan::render::finding::WordedFinding;
use kube_unwind_plan::render::status::WordedStatus;
use kube_unwind_plan::snapshot::best_effort::Check;
use kube_unwind_plan::snapshot::view::View;
use kube_unwind_plan::store::{journal, record};

use crate::cluster::{Cluster, Operation, within};
use crate::delete::request::Delete;
use crate::error::Result;
use crate::input::Target;

impl Cluster {
    /// The members, holders and progress of a target.
    pub fn status<'a>(&'a self, target: &'a Target, rules: &'a Rules) -> Operation<'a, WordedStatus> {
        let question = |view: &View, request: &Request, progress: &Progress| {
            Ok(render::status::status(status::status(view, request, progress)?, request, &self.wording))
        };
        self.operation("status", self.ask_about(std::slice::from_ref(target), rules, question))
    }

    /// How a target is related to the rest of the cluster, and what another teardown would do to it.
    pub fn explain<'a>(
        &'a self,
        target: &'a Target,
        teardown: Option<&'a Delete>,
        rules: &'a Rules,
    ) -> Operation<'a, Explanation> {
        self.operation("explain", async move {
            let teardown = teardown.map(|delete| delete.request(self.namespace())).transpose()?;
            let question = |view: &View, request: &Request, _: &Progress| {
                let progress =
                    teardown.as_ref().map(|other| journal::resume(view, self.namespace(), other)).transpose()?;
                Ok(Explanation::new(
                    explain::explain(view, request, teardown.as_ref().zip(progress.as_ref()))?,
                    &self.wording,
                ))
            };
            self.ask_about(std::slice::from_ref(target), rules, question).await
        })
    }

    /// Why the deletion of some targets is stuck, or would be.
    pub fn why<'a>(&'a self, targets: &'a [Target], rules: &'a Rules) -> Operation<'a, Vec<WordedFinding>> {
        self.operation("why", async { Ok(self.worded(&self.ask_about(targets, rules, why::why).await?)) })
    }

    /// Why anything is stuck, in one namespace or in the whole cluster.
    pub fn stuck<'a>(&'a self, namespace: Option<&'a str>) -> Operation<'a, Vec<WordedFinding>> {
        let question = move |view: &View| Ok(self.worded(&why::everything(view, within(namespace))?));
        self.operation("stuck", self.ask(question))
    }

    /// Whether the caller may list in every namespace. A tenant may not.
    pub fn may_look_everywhere(&self) -> Operation<'_, bool> {
        // No pod has the label, so the reply is short.
        let question = |view: &View| {
            Ok(!view
                .select(POD, Within::Cluster, "unwind.dev/probe", Depth::Metadata)
                .is_err_and(|failure| failure.is_forbidden()))
        };
        self.operation("access", self.ask(question))
    }

    /// The names of the namespaces.
    pub fn namespaces(&self) -> Operation<'_, Vec<String>> {
        let question = |view: &View| {
            Ok(view
                .require_selected(NAMESPACE, Within::Cluster, "", Depth::Metadata)?
                .iter()
                .map(|each| each.id.name.to_string())
                .collect())
        };
        self.operation("namespaces", self.ask(question))
    }

    /// Reads kubectl's `KIND[,KIND] NAME...` as targets. If any of the words is a release, they are returned as they are.
    pub fn targets_in<'a>(&'a self, words: &'a [String]) -> Operation<'a, Vec<String>> {
        let question = move |view: &View| {
            let [kinds, names @ ..] = words else { return Ok(Vec::new()) };
            let releases: Vec<ReleaseId> =
                words.iter().filter_map(|word| ReleaseId::checked(self.namespace(), word).ok()).collect();
            // The record of a release is deleted before the journal of its teardown.
            let earlier =
                Request::new(releases.iter().cloned().map(target::Target::Release).collect(), Options::default());
            let exists = |release: &ReleaseId| {
                view.best_effort(Check::Hint).get(&record::head_of(release), Depth::Metadata).is_some()
            };
            let has_release = releases.iter().any(exists);
            let is_resumed = !journal::resume(view, self.namespace(), &earlier)?.stored_in.is_empty();
            let is_kind =
                !kinds.split(',').any(|kind| matches!(view.catalog().resolve(kind), Err(KindError::Unknown { .. })));

            // It may be a misspelt kind, or one that is not installed. Then the other words are not meant as releases.
            let is_unknown = !is_kind && !releases.iter().any(|release| *release.name == **kinds && exists(release));
            if is_unknown && has_release && !is_resumed && !kinds.contains(|c: char| c == '-' || c.is_ascii_digit()) {
                let expected = "a kind or a release that exists, or unwind:NAME for a release that may be gone".into();
                return Err(InputError::TargetSyntax { text: kinds.clone(), expected }.into());
            }
            if has_release || is_resumed || !is_kind {
                return Ok(words.to_vec());
            }
            Ok(kinds.split(',').flat_map(|kind| names.iter().map(move |name| format!("{kind}/{name}"))).collect())
        };
        self.operation("targets", self.ask(question))
    }

    /// Answers a question about the teardown of some targets, which an earlier run may have begun.
    async fn ask_about<T: Send>(
        &self,
        targets: &[Target],
        rules: &Rules,
        question: impl Fn(&View, &Request, &Progress) -> Planned<T> + Sync,
    ) -> Result<T> {
        let delete = Delete { rules: rules.clone(), ..Delete::new(targets.iter().map(|target| &target.0)) };
        let request = delete.request(self.namespace())?;
        self.ask(|view| question(view, &request, &journal::resume(view, self.namespace(), &request)?)).await
    }

    fn worded(&self, findings: &[why::Finding]) -> Vec<WordedFinding> {
        findings
            .iter()
            .map(|finding| render::finding::finding(&finding.clone().at(Timestamp::now()), &self.wording))
            .collect()
    }
}
