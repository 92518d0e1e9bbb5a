//! An OpenAI-compatible chat endpoint.

use serde_json::{Map, Value, json};
use url::Url;

use super::TargetSpec;
use super::failure::Failure;
use super::transport::{Request, Transport};
use crate::prober::transcript::Exchanges;
use crate::protocol::chat;
use crate::support::{Problem, Result, http as web};

pub(super) struct Chat {
    endpoint: Url,
    pub(super) model: String,
    pub(super) sampling: Map<String, Value>,
}

impl Chat {
    /// None if there is no such endpoint under `base`. No model is run to find out.
    pub(super) async fn connect(
        transport: &Transport,
        base: &Url,
        spec: &TargetSpec,
    ) -> Result<Option<Self>> {
        let endpoint = web::join(base, chat::COMPLETIONS);
        let listing = Request::new(web::join(base, chat::MODELS), None);
        // A key may be allowed to chat and not to list, so only the second request decides on it.
        let listed =
            transport.check(&listing).await.ok().and_then(|list| chat::models(&list.json()));
        // Given an empty list of messages, llama.cpp writes until its context is full.
        let empty = Request::new(endpoint.clone(), Some(&json!({})));
        if transport.check(&empty).await?.is_absent() && listed.is_none() {
            return Ok(None);
        }
        let model = match (&spec.model, listed.as_deref().unwrap_or_default()) {
            // A server need not list its aliases, so a name that is not listed is still tried.
            (Some(model), _) | (None, [model]) => model.clone(),
            (None, listed) => {
                let remedy = match listed {
                    [] => "name the model with --model".into(),
                    _ => format!("pass --model with one of: {}", listed.join(", ")),
                };
                return Err(Problem::new("it is a chat endpoint, and no model was chosen", remedy));
            }
        };
        Ok(Some(Self { endpoint, model, sampling: spec.sampling.clone() }))
    }

    pub(super) async fn ask(
        &self,
        transport: &Transport,
        prompt: &str,
        exchanges: &mut Exchanges,
    ) -> Result<String, Failure> {
        let body = chat::request(&self.model, &self.sampling, prompt);
        let request = Request::new(self.endpoint.clone(), Some(&body));
        let completion = transport.record(&request, exchanges).await?.accepted()?.json();
        chat::answer(&completion)
            .ok_or_else(|| Failure::unusable("the reply is not a chat completion"))
    }
}
