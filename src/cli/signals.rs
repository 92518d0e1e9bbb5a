//! Signals that end a command in good order. Each handler is in place when its function returns,
//! so no signal after that skips the clean-up.

use futures_util::{Stream, stream};

/// An interrupt or a request to terminate. A hang-up is left alone, so that `nohup` works.
#[cfg(unix)]
pub(super) fn stop() -> impl Future<Output = ()> {
    use tokio::signal::unix::SignalKind;
    either(arrival(SignalKind::interrupt()), arrival(SignalKind::terminate()))
}

/// For a command that is of no use without its terminal.
#[cfg(unix)]
pub(super) fn stop_or_hang_up() -> impl Future<Output = ()> {
    either(stop(), arrival(tokio::signal::unix::SignalKind::hangup()))
}

/// Each request to read the config again.
#[cfg(unix)]
pub(super) fn reloads() -> impl Stream<Item = ()> + Unpin {
    use tokio::signal::unix::{SignalKind, signal};
    let mut signal = signal(SignalKind::hangup()).expect("this signal can be handled");
    stream::poll_fn(move |context| signal.poll_recv(context))
}

#[cfg(not(unix))]
pub(super) fn reloads() -> impl Stream<Item = ()> + Unpin {
    stream::pending()
}

#[cfg(unix)]
fn arrival(kind: tokio::signal::unix::SignalKind) -> impl Future<Output = ()> {
    let mut signal = tokio::signal::unix::signal(kind).expect("this signal can be handled");
    async move {
        signal.recv().await;
    }
}

#[cfg(unix)]
async fn either(first: impl Future<Output = ()>, second: impl Future<Output = ()>) {
    tokio::select! {
        () = first => {}
        () = second => {}
    }
}

#[cfg(not(unix))]
pub(super) async fn stop() {
    let _ = tokio::signal::ctrl_c().await;
}

#[cfg(not(unix))]
pub(super) use stop as stop_or_hang_up;
