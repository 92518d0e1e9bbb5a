//! A2A 1.0 and 0.3 messages and tasks, in the JSON-RPC and HTTP+JSON bindings.

use std::borrow::Cow;

use http::{HeaderMap, HeaderName};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::labels::{self, URI};
use super::{Edits, Intent, Json, Reply, ReplyState, Work, card, items, jsonrpc};
use crate::network::ChannelType;

pub const VERSION_HEADER: &str = "a2a-version";
pub const EXTENSION_HEADERS: [HeaderName; 2] =
    [HeaderName::from_static("a2a-extensions"), HeaderName::from_static("x-a2a-extensions")];
pub const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
const MAX_WEBHOOKS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V03,
    V1,
}

impl Version {
    /// No header means 0.3.
    pub fn of_request(headers: &HeaderMap) -> Self {
        let is_current =
            headers.get(VERSION_HEADER).is_some_and(|value| value.as_bytes().starts_with(b"1"));
        if is_current { Self::V1 } else { Self::V03 }
    }

    /// The value of the `A2A-Version` header.
    pub fn number(self) -> &'static str {
        self.pick("0.3", "1.0")
    }

    /// A request that sends `text` and waits for the answer.
    pub fn send(self, message_id: &str, text: &str) -> Value {
        let message = self.message(message_id, self.pick("user", "ROLE_USER"), text);
        let configuration = self.pick(json!({"blocking": true}), json!({}));
        let params = json!({"message": message, "configuration": configuration});
        jsonrpc::request(message_id, self.pick("message/send", "SendMessage"), params)
    }

    pub fn get_task(self, task_id: &str) -> Value {
        jsonrpc::request(1, self.pick("tasks/get", "GetTask"), json!({"id": task_id}))
    }

    /// The path and body that say in the HTTP+JSON binding what [`Version::send`] does.
    pub fn send_by_rest(self, message_id: &str, text: &str) -> (&'static str, Value) {
        let mut body = self.send(message_id, text)["params"].take();
        if self == Self::V03 {
            body["message"] =
                json!({"messageId": message_id, "role": "ROLE_USER", "content": [{"text": text}]});
        }
        (self.pick("/v1/message", "/message"), body)
    }

    /// Where the HTTP+JSON binding serves a task.
    pub fn task_path(self, task_id: &str) -> String {
        let id = utf8_percent_encode(task_id, PATH_SEGMENT);
        format!("{}/tasks/{id}", self.pick("/v1", ""))
    }

    pub fn streaming_method(self) -> &'static str {
        self.pick("message/stream", "SendStreamingMessage")
    }

    /// The result of a send that an agent answers with a message.
    pub fn answer(self, message_id: &str, text: &str) -> Value {
        let message = self.message(message_id, self.pick("agent", "ROLE_AGENT"), text);
        if self == Self::V1 { json!({"message": message}) } else { message }
    }

    fn message(self, id: &str, role: &str, text: &str) -> Value {
        let mut message = json!({"messageId": id, "role": role, "parts": [{"text": text}]});
        if self == Self::V03 {
            message["kind"] = "message".into();
            message["parts"][0]["kind"] = "text".into();
        }
        message
    }

    fn pick<T>(self, older: T, newer: T) -> T {
        if self == Self::V03 { older } else { newer }
    }
}

pub(super) fn intent_by_method(method: &str, params: Json<'_>) -> Option<Intent> {
    match method {
        "SendMessage" | "message/send" => Some(work(ChannelType::A2aTask, params)),
        "SendStreamingMessage" | "message/stream" => Some(work(ChannelType::A2aStreaming, params)),
        "GetTask" | "SubscribeToTask" | "CancelTask" | "tasks/get" | "tasks/resubscribe"
        | "tasks/cancel" => params.get("id").text().map(|id| Intent::Follow(id.into())),
        "GetExtendedAgentCard" | "agent/getAuthenticatedExtendedCard" => Some(Intent::Card),
        _ if method.contains("ushNotificationConfig") => {
            let [task, id] = params.pick(["taskId", "id"]);
            Some(Intent::Webhook(task.or(id).text().map(Into::into)))
        }
        _ => None,
    }
}

pub(super) fn intent_by_path(path: &str, body: Json<'_>) -> Option<Intent> {
    let (parent, last) = path.trim_end_matches('/').rsplit_once('/')?;
    match last {
        "message:send" => Some(work(ChannelType::A2aTask, body)),
        "message:stream" => Some(work(ChannelType::A2aStreaming, body)),
        "extendedAgentCard" => Some(Intent::Card),
        "card" if parent.ends_with("/v1") => Some(Intent::Card),
        _ if card::is_well_known(path) => Some(Intent::Card),
        _ => {
            let (_, rest) = path.split_once("/tasks/")?;
            match rest.split_once("/pushNotificationConfigs") {
                Some((task, _)) => Some(Intent::Webhook(Some(task.into()))),
                None => {
                    let task =
                        [":cancel", ":subscribe"].iter().find_map(|verb| rest.strip_suffix(verb));
                    Some(Intent::Follow(task.unwrap_or(rest).into()))
                }
            }
        }
    }
}

/// What comes before the part of a path that the HTTP+JSON binding defines, if it is such a path.
pub fn rest_base(path: &str) -> Option<&str> {
    let find = |start| path.match_indices('/').find(|(at, _)| path[*at..].starts_with(start));
    ["/message:", "/tasks"].into_iter().find_map(find).map(|(at, _)| &path[..at])
}

pub fn is_rest(path: &str) -> bool {
    rest_base(path).is_some()
}

/// The 0.3 HTTP+JSON binding also calls the message the request.
pub(super) fn message_of(params: Json<'_>) -> Json<'_> {
    let [message, request] = params.pick(["message", "request"]);
    message.or(request)
}

fn work(kind: ChannelType, params: Json<'_>) -> Intent {
    let [message, request, configuration] = params.pick(["message", "request", "configuration"]);
    let [parts, content, task, context] =
        message.or(request).pick(["parts", "content", "taskId", "contextId"]);
    let id = |value: Json<'_>| value.text().filter(|id| !id.is_empty()).map(Into::into);
    Intent::Work(Work {
        kind,
        operation: None,
        input: joined(parts.or(content)),
        task: id(task),
        thread: id(context),
        has_webhook: !webhooks(configuration).is_empty(),
    })
}

/// The `url` of each push notification config in a request or an answer, in any version's shape.
pub fn webhooks(root: Json<'_>) -> Vec<Json<'_>> {
    fn search<'a>(value: Json<'a>, depth: u32, urls: &mut Vec<Json<'a>>) {
        if depth <= 4 && urls.len() < MAX_WEBHOOKS && value.is_some() {
            let [url, inner @ ..] = value.pick([
                "url",
                "params",
                "result",
                "configuration",
                "config",
                "configs",
                "pushNotification",
                "pushNotificationConfig",
                "taskPushNotificationConfig",
            ]);
            urls.extend(url.is_some().then_some(url));
            inner.into_iter().for_each(|child| search(child, depth + 1, urls));
            value.each(|child| search(child, depth + 1, urls));
        }
    }
    let mut urls = Vec::new();
    search(root, 0, &mut urls);
    urls
}

/// Whether a request's headers ask for the NERVE extension, under either version's name.
pub fn asks_for_extension(headers: &HeaderMap) -> bool {
    let values = EXTENSION_HEADERS.into_iter().flat_map(|name| headers.get_all(name));
    values
        .filter_map(|value| value.to_str().ok())
        .flat_map(|list| list.split(','))
        .any(|uri| uri.trim() == URI)
}

/// Lists the NERVE extension under both names, beside any others.
pub fn activate_extension(headers: &mut HeaderMap) {
    for name in EXTENSION_HEADERS {
        let lists = headers.get_all(&name).iter().filter_map(|value| value.to_str().ok());
        let others =
            lists.flat_map(|list| list.split(',')).map(str::trim).filter(|uri| *uri != URI);
        let list = others.chain([URI]).collect::<Vec<_>>().join(",");
        headers.insert(name, list.try_into().expect("it is made of header values"));
    }
}

pub(super) fn lists_extension(message: Json<'_>) -> bool {
    message.get("extensions").any(|uri| uri.text().is_some_and(|uri| uri == URI))
}

/// Only a message has this list.
pub(super) fn list_extension(object: Json<'_>, edits: &mut Edits) {
    let [role, extensions] = object.pick(["role", "extensions"]);
    if role.is_some() && !lists_extension(object) {
        let mut list = extensions.tree().as_ref().map(items).unwrap_or_default().to_vec();
        list.push(URI.into());
        edits.merge(object, &json!({"extensions": list}));
    }
}

/// The text and data parts of a message or artifact. Files are left out.
fn text(holder: Json<'_>) -> String {
    // The 0.3 HTTP+JSON binding calls a message's parts its content.
    let [parts, content] = holder.pick(["parts", "content"]);
    joined(parts.or(content))
}

fn joined(parts: Json<'_>) -> String {
    let mut text = String::new();
    parts.each(|part| text += &part_text(part));
    text
}

pub(super) fn part_text(part: Json<'_>) -> Cow<'_, str> {
    let [text, data] = part.pick(["text", "data"]);
    text.text().unwrap_or_else(|| data.compact())
}

/// 1.0 wraps each object in a key that names it. 0.3 and `GetTask` send it bare.
pub(super) fn unwrapped(result: Json<'_>) -> Json<'_> {
    let wrappers = result.pick(["task", "message", "msg", "statusUpdate", "artifactUpdate"]);
    wrappers.into_iter().find(|inner| inner.is_object()).unwrap_or(result)
}

/// The task that a push notification is about.
pub fn task_of(message: Json<'_>) -> Option<Cow<'_, str>> {
    let [task, id] = unwrapped(message).pick(["taskId", "id"]);
    task.or(id).text()
}

pub(super) fn absorb(reply: &mut Reply, result: Json<'_>) {
    let [role, parts, content, status, artifact, artifacts, append, task, id, context] =
        unwrapped(result).pick([
            "role",
            "parts",
            "content",
            "status",
            "artifact",
            "artifacts",
            "append",
            "taskId",
            "id",
            "contextId",
        ]);
    reply.note_thread(context);
    if !artifact.is_some() && !status.is_some() {
        if role.is_some() {
            reply.put_artifact("", &joined(parts.or(content)), false);
            reply.state = ReplyState::Answered;
        }
        return;
    }
    reply.note_task(task.or(id));
    if artifacts.is_some() {
        reply.clear_artifacts();
    }
    let mut put = |artifact: Json<'_>| {
        let id = artifact.get("artifactId").text().unwrap_or_default();
        reply.put_artifact(&id, &text(artifact), append.is_true());
    };
    artifacts.each(&mut put);
    if artifact.is_some() {
        put(artifact);
    }
    let [state, message] = status.pick(["state", "message"]);
    reply.note_status(state);
    if message.is_some() {
        reply.note_remark(&text(message));
    }
}

/// A control message (NERVE section 6.1) as an update that leaves the task's status as it was.
/// None until there is a task to update.
pub fn control_event(reply: &Reply, event: Value) -> Option<Value> {
    let state = reply.status.as_deref()?;
    let mut update = json!({
        "taskId": reply.task_id.as_ref()?,
        "contextId": reply.thread.as_ref()?,
        "status": {"state": state},
        "metadata": labels::wrap(event),
    });
    if state.starts_with("TASK_STATE_") {
        return Some(json!({"statusUpdate": update}));
    }
    (update["kind"], update["final"]) = ("status-update".into(), false.into());
    Some(update)
}
