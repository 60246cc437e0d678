//! Reads that fail, which for a custom resource is often the fault of its conversion webhook.

use super::services;
use crate::analysis::webhooks;
use crate::inspect::why::context::Context;
use crate::inspect::why::findings::Blocker;
use crate::inspect::why::{Cause, Remedy};
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::CRD;
use crate::k8s::object::{Depth, LiveObject};
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::Failure;

/// The deletion of `object` depends on reading a kind. `crd_name` is the name of that kind's CRD, if it has one.
pub fn failed_read(context: &Context, object: &LiveObject, crd_name: &str, failure: &Failure) -> Blocker {
    let crd = ObjectRef::cluster_scoped(CRD, crd_name);
    let conversion =
        context.view.best_effort(Check::Hint).get(&crd, Depth::Full).and_then(|live| webhooks::calls(&live).pop());
    let Some(conversion) = conversion else {
        let retry = Remedy::RetryRead { object: object.id.clone() };
        return Blocker::new(object, Cause::ReadFails { failure: failure.clone() }, vec![retry]);
    };

    let trouble = services::trouble(context, &conversion.service);
    let remedies = services::remedies(trouble.as_ref(), Remedy::DisableConversion { crd: crd.clone() });
    Blocker::new(object, Cause::ConversionWebhookFails { crd, service: conversion.service, trouble }, remedies)
}
