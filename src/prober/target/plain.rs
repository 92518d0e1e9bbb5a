//! Any HTTP endpoint that takes JSON by POST.

use serde_json::{Value, json};
use url::Url;

use super::TargetSpec;
use super::failure::Failure;
use super::transport::{Request, Transport};
use crate::prober::transcript::Exchanges;
use crate::prober::{Task, Wrapper};
use crate::support::{Problem, Result};

pub(super) struct Plain {
    url: Url,
    body: Option<Wrapper>,
    /// Without one, the whole body is the answer.
    pointer: Option<String>,
}

impl Plain {
    /// An empty object tries the path and the credentials, and sets no task.
    pub(super) async fn connect(
        transport: &Transport,
        url: &Url,
        spec: &TargetSpec,
    ) -> Result<Self> {
        let response = transport.check(&Request::new(url.clone(), Some(&json!({})))).await?;
        if response.is_absent() {
            return Err(Problem::new(response.describe(), "give the whole URL that takes a POST"));
        }
        Ok(Self { url: url.clone(), body: spec.body.clone(), pointer: spec.pointer.clone() })
    }

    pub(super) async fn ask(
        &self,
        transport: &Transport,
        task: &Task,
        exchanges: &mut Exchanges,
    ) -> Result<String, Failure> {
        let body = match (&self.body, &task.arguments) {
            (Some(wrapper), _) => wrapper.around(&task.prompt).map_err(Failure::unusable)?,
            (None, Some(arguments)) => arguments.clone(),
            (None, None) => json!({"prompt": task.prompt}),
        };
        let request = Request::new(self.url.clone(), Some(&body));
        let response = transport.record(&request, exchanges).await?.accepted()?;
        let Some(pointer) = &self.pointer else { return Ok(response.body) };
        match response.json().pointer(pointer) {
            Some(Value::String(text)) => Ok(text.clone()),
            None | Some(Value::Null) => {
                Err(Failure::unusable(format!("the reply has no JSON value at `{pointer}`")))
            }
            Some(other) => Ok(other.to_string()),
        }
    }
}
