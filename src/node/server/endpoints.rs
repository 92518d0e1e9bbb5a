//! One table of endpoints makes the router, the checks of access and the OpenAPI description.

use std::sync::Arc;

use axum::handler::Handler;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::access::authorise;
use super::answer::Refused;
use crate::node::Role;
use crate::node::shared::Shared;
use crate::support::Problem;

const OPENAPI: &str = "/v1/openapi.json";

#[derive(Clone, Copy)]
pub(super) enum Access {
    /// Only for health.
    Open,
    Token(Role),
    /// The prober service checks tokens itself, since it also knows those of its clients.
    Client,
}

type Describe = fn(&mut SchemaGenerator) -> Value;

pub(super) struct Endpoint<S> {
    method: &'static str,
    path: String,
    summary: &'static str,
    access: Access,
    route: MethodRouter<S>,
    query: Option<Describe>,
    takes: Vec<(&'static str, Describe)>,
    gives: Vec<(&'static str, Describe)>,
}

fn describe<T: JsonSchema>(generator: &mut SchemaGenerator) -> Value {
    generator.subschema_for::<T>().into()
}

impl<S: Clone + Send + Sync + 'static> Endpoint<S> {
    pub(super) fn get<T: 'static>(path: &str, access: Access, handler: impl Handler<T, S>) -> Self {
        let (takes, gives) = Default::default();
        Self {
            method: "get",
            path: path.into(),
            summary: "",
            access,
            route: get(handler),
            query: None,
            takes,
            gives,
        }
    }

    pub(super) fn post<T: 'static>(
        path: &str,
        access: Access,
        handler: impl Handler<T, S>,
    ) -> Self {
        Self { method: "post", route: post(handler.clone()), ..Self::get(path, access, handler) }
    }

    pub(super) fn does(self, summary: &'static str) -> Self {
        Self { summary, ..self }
    }

    pub(super) fn up_to(self, bytes: usize) -> Self {
        Self { route: self.route.layer(axum::extract::DefaultBodyLimit::max(bytes)), ..self }
    }

    pub(super) fn query<T: JsonSchema>(self) -> Self {
        Self { query: Some(|generator| T::json_schema(generator).into()), ..self }
    }

    pub(super) fn takes<T: JsonSchema>(mut self) -> Self {
        self.takes.push(("application/json", describe::<T>));
        self
    }

    pub(super) fn gives<T: JsonSchema>(mut self) -> Self {
        self.gives.push(("application/json", describe::<T>));
        self
    }

    pub(super) fn takes_raw(mut self, media_type: &'static str) -> Self {
        self.takes.push((media_type, describe::<String>));
        self
    }

    pub(super) fn gives_raw(mut self, media_type: &'static str) -> Self {
        self.gives.push((media_type, describe::<String>));
        self
    }

    fn operation(&self, generator: &mut SchemaGenerator) -> Value {
        let mut content = |bodies: &[(&str, Describe)]| -> Value {
            bodies
                .iter()
                .map(|(kind, schema)| (*kind, json!({"schema": schema(generator)})))
                .collect()
        };
        let (takes, gives) = (content(&self.takes), content(&self.gives));
        let refusal = content(&[("application/json", describe::<Problem>)]);
        let query = self.query.map(|schema| schema(generator)).unwrap_or_default();
        let is_required =
            |name: &str| query["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
        let in_query = query["properties"].as_object().into_iter().flatten().map(|(name, schema)| {
            json!({"name": name, "in": "query", "required": is_required(name), "schema": schema})
        });
        let in_path = (self.path.ends_with("{id}")).then(
            || json!({"name": "id", "in": "path", "required": true, "schema": {"type": "string"}}),
        );
        let words = self
            .path
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !["", "v1"].contains(word));
        let mut operation = json!({
            "operationId": Vec::from_iter([self.method].into_iter().chain(words)).join("_"),
            "summary": self.summary,
            "security": match self.access {
                Access::Open => json!([]),
                Access::Token(role) => json!([{"token": [role]}]),
                Access::Client => json!([{"token": ["client"]}]),
            },
            "parameters": Vec::from_iter(in_query.chain(in_path)),
            "responses": {
                "200": {"description": "Done", "content": gives},
                "default": {"description": "Why it was not done, and what to do", "content": refusal},
            },
        });
        if !self.takes.is_empty() {
            operation["requestBody"] = json!({"content": takes});
        }
        operation
    }
}

fn openapi<S: Clone + Send + Sync + 'static>(endpoints: &[Endpoint<S>]) -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|own| own.definitions_path = "/components/schemas".into());
    let (mut generator, mut paths) = (settings.into_generator(), json!({}));
    for endpoint in endpoints {
        paths[&endpoint.path][endpoint.method] = endpoint.operation(&mut generator);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "The control API of nerve", "version": env!("CARGO_PKG_VERSION")},
        "paths": paths,
        "components": {
            "schemas": generator.take_definitions(true),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}

/// Without the description, and so also without a check of tokens on unknown paths.
pub(super) fn routes<S: Clone + Send + Sync + 'static>(
    endpoints: Vec<Endpoint<S>>,
    shared: &Arc<Shared>,
) -> Router<S> {
    endpoints.into_iter().fold(Router::new(), |router, Endpoint { path, access, route, .. }| {
        router.route(
            &path,
            match access {
                Access::Token(role) => {
                    route.route_layer(from_fn_with_state((shared.clone(), Some(role)), authorise))
                }
                Access::Open | Access::Client => route,
            },
        )
    })
}

async fn unknown() -> Refused {
    let remedy =
        "GET /v1/openapi.json lists those that it has; in a cluster, commands go to a controller";
    Refused(StatusCode::NOT_FOUND, Problem::new("this process has no such endpoint", remedy))
}

/// A stranger cannot even learn which paths there are.
pub(super) fn router<S: Clone + Send + Sync + 'static>(
    table: fn() -> Vec<Endpoint<S>>,
    shared: &Arc<Shared>,
) -> Router<S> {
    let guard = || from_fn_with_state((shared.clone(), None), authorise);
    routes(table(), shared)
        .route(OPENAPI, get(async move || Json(openapi(&table()))).route_layer(guard()))
        .method_not_allowed_fallback(Handler::<_, S>::layer(
            async || StatusCode::METHOD_NOT_ALLOWED,
            guard(),
        ))
        .fallback(Handler::<_, S>::layer(unknown, guard()))
}
