//! Turns HTTP requests into calls of the store.

use bytes::Bytes;
use http::{Method, Request, Response, header};
use kube_unwind_plan::util::json::Lookup;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::deletion::{DeleteOptions, is_held};
use super::object::uid;
use super::request::{Target, header_text};
use super::store::Store;
use super::writes::Writer;
use super::{Actor, Key, Rejection, discovery, lists};

type Routed = Result<Response<Bytes>, Rejection>;

pub fn handle(store: &mut Store, request: &Request<Bytes>) -> Response<Bytes> {
    match request.uri().path() {
        "/api" => respond(200, &discovery::core_group(store)),
        "/apis" => respond(200, &discovery::named_groups(store)),
        "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews" => respond(201, &json!({"status": {"allowed": true}})),
        "/apis/authentication.k8s.io/v1/selfsubjectreviews" => {
            let user = json!({"username": "admin", "groups": ["system:masters", "system:authenticated"]});
            respond(201, &json!({"status": {"userInfo": user}}))
        }
        _ => route(store, request).unwrap_or_else(|rejection| respond(rejection.code, &rejection.body)),
    }
}

pub fn respond(code: u16, body: &impl Serialize) -> Response<Bytes> {
    let body = serde_json::to_vec(body).expect("a reply can be written as JSON");
    let response = Response::builder().status(code).header(header::CONTENT_TYPE, "application/json");
    response.body(body.into()).expect("the status code is valid")
}

fn route(store: &mut Store, request: &Request<Bytes>) -> Routed {
    let target = Target::parse(store, request)?;
    let writer = Writer {
        actor: Actor::Unwind,
        manager: target.parameter("fieldManager").unwrap_or("unwind"),
        is_dry_run: target.parameter("dryRun").is_some(),
    };

    let is_collection = target.name.is_empty();
    match *request.method() {
        Method::GET if is_collection => lists::list(store, &target),
        Method::GET => Ok(respond(200, &target.show(&*store.require(&target.kind, &target.key())?))),
        Method::POST if is_collection => Ok(respond(201, &store.create(writer, manifest(&target, request)?)?)),
        Method::PUT if !is_collection => update(store, writer, &target, request),
        Method::PATCH if !is_collection => patch(store, writer, &target, request),
        Method::DELETE if !is_collection => delete(store, writer, &target, request),
        _ => Err(Rejection::method_not_allowed("this method is not supported on this path")),
    }
}

fn update(store: &mut Store, writer: Writer, target: &Target, request: &Request<Bytes>) -> Routed {
    let manifest = manifest(target, request)?;
    let live = store.require(&target.kind, &target.key())?;
    if !uid(&manifest).is_empty() && uid(&manifest) != uid(&live) {
        return Err(Rejection::conflict(&target.kind, &target.name, "UID"));
    }
    Ok(respond(200, &store.edit(writer, &target.key(), |object| *object = manifest)?))
}

fn patch(store: &mut Store, writer: Writer, target: &Target, request: &Request<Bytes>) -> Routed {
    let key = target.key();
    match header_text(request, header::CONTENT_TYPE) {
        "application/merge-patch+json" => {
            let patch = Value::Object(parse_body(request)?);
            Ok(respond(200, &store.merge(writer, &key, &patch)?))
        }
        "application/apply-patch+yaml" => {
            let code = if store.get(&key).is_some() { 200 } else { 201 };
            Ok(respond(code, &store.apply(writer, &key, &manifest(target, request)?)?))
        }
        _ => Err(Rejection::unsupported_media_type()),
    }
}

fn delete(store: &mut Store, mut writer: Writer, target: &Target, request: &Request<Bytes>) -> Routed {
    let options = if request.body().is_empty() { DeleteOptions::default() } else { parse_body(request)? };
    writer.is_dry_run |= !options.dry_run.is_empty();

    let key = target.key();
    let object = store.delete(writer, &key, &options)?;
    if is_held(&key, &object) {
        return Ok(respond(200, &object));
    }
    let details = json!({"name": key.name, "kind": target.kind.plural, "uid": uid(&object)});
    Ok(respond(200, &json!({"apiVersion": "v1", "kind": "Status", "status": "Success", "details": details})))
}

/// The object in the body, with the type and the namespace that the path gives it.
fn manifest(target: &Target, request: &Request<Bytes>) -> Result<Value, Rejection> {
    let mut object = Value::Object(parse_body::<Map<String, Value>>(request)?);
    if !object["metadata"].is_object() {
        return Err(Rejection::bad_request("the object has no metadata"));
    }
    object["apiVersion"] = target.api_version.as_str().into();
    object["kind"] = target.kind.kind.as_str().into();

    if target.namespace.is_empty() {
        object["metadata"]["namespace"] = Value::Null;
    } else if object.text("/metadata/namespace").is_none() {
        object["metadata"]["namespace"] = target.namespace.as_str().into();
    }

    let key = Key::of(&object);
    if key.namespace != target.namespace || (!target.name.is_empty() && key.name != target.name) {
        return Err(Rejection::bad_request("the body names another object than the path"));
    }
    Ok(object)
}

fn parse_body<T: DeserializeOwned>(request: &Request<Bytes>) -> Result<T, Rejection> {
    serde_json::from_slice(request.body()).map_err(|error| Rejection::bad_request(&error.to_string()))
}
