//! Events, a page at a time or as a stream. Both read the store, so an event that a client has
//! seen outlasts a crash under the same id.

use std::time::Duration;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Sse};
use futures_util::{StreamExt, stream};

use super::Api;
use super::access::Holder;
use super::answer::{Answer, Refused, unreadable};
use crate::api::{EventQuery, StoredEvent};
use crate::support::escape_unprintable;

const POLL_EVERY: Duration = Duration::from_millis(100);

type Asked = Result<Query<EventQuery>, QueryRejection>;

pub(super) async fn page(State(api): State<Api>, query: Asked) -> Answer<Vec<StoredEvent>> {
    let Query(query) = query.map_err(unreadable)?;
    Ok(Json(api.engine.ask(move |engine| engine.events(query)).await?))
}

pub(super) async fn stream(
    State(api): State<Api>,
    headers: HeaderMap,
    query: Asked,
) -> Result<impl IntoResponse, Refused> {
    let Query(query) = query.map_err(unreadable)?;
    let resumed = headers.get("last-event-id").filter(|id| !id.is_empty()).map(|id| {
        let id = id.to_str().ok().and_then(|id| id.parse().ok());
        id.ok_or_else(|| unreadable("Last-Event-ID is not the id of an event"))
    });
    let latest = api.engine.ask(|engine| engine.events(EventQuery { after: None, limit: Some(1) }));
    let latest = latest.await?.pop().map_or(0, |event| event.id);
    // An id from beyond the end is of another store, and waiting for it would miss everything.
    let after = resumed.transpose()?.or(query.after).map_or(latest, |id| latest.min(id));
    let pages = stream::unfold((api, headers, after), async |(api, headers, after)| {
        loop {
            Holder::of(&api.shared, &headers)?;
            let query = EventQuery { after: Some(after), limit: None };
            let page = api.engine.ask(move |engine| engine.events(query)).await.ok()?;
            if let Some(last) = page.last().map(|event| event.id) {
                return Some((stream::iter(page), (api, headers, last)));
            }
            tokio::time::sleep(POLL_EVERY).await;
        }
    });
    let frame = |event: StoredEvent| {
        let data = escape_unprintable(&serde_json::to_string(&event)?);
        Ok::<_, serde_json::Error>(Event::default().id(event.id.to_string()).data(data))
    };
    Ok(Sse::new(pages.flatten().map(frame)).keep_alive(KeepAlive::default()))
}
