//! The gateway of one channel, in a process of its own. It follows the node's policy and sends
//! it reports. While the node is away it keeps the last policy, and its reports wait.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::{Config, Home};
use crate::api::{Briefing, BriefingQuery, Client, Reports};
use crate::gateway::{Board, Outbox, Report, Warden};
use crate::network::{ChannelId, Digest, Network};
use crate::support::{Cipher, Problem, Result, clock, lock};

const REPORT_EVERY: Duration = Duration::from_millis(200);
const RETRY_EVERY: Duration = Duration::from_millis(500);
/// A node that hangs must not keep a server from starting or from ending.
const PATIENCE: Duration = Duration::from_secs(3);
const BATCH: usize = 500;

pub struct Outpost<F> {
    channel: ChannelId,
    /// Asked each time, since a node may come back on another port.
    find_node: F,
    witness: Digest,
    report_cipher: Cipher,
    board: Arc<Board>,
    outbox: Arc<Outbox>,
    /// None while the node is away.
    link: Mutex<Option<Client>>,
    /// Held while reports are on their way. It counts those that were lost.
    lost: tokio::sync::Mutex<u64>,
}

impl<F: Fn() -> Result<Client>> Outpost<F> {
    /// With no node it starts from the saved state, so that severed stays severed.
    pub async fn start(
        config: &Config,
        home: &Home,
        channel: ChannelId,
        find_node: F,
    ) -> Result<(Self, Warden)> {
        let secret = home.secret()?;
        let query = BriefingQuery { channel: channel.clone(), after: None };
        let (link, board) = match ask(find_node(), &query).await {
            Ok((client, briefing)) => {
                let Briefing { policy, postures, .. } = ours(briefing, secret.witness())?;
                (Some(client), Board::new(policy, postures))
            }
            Err(_) => {
                let saved = home.store()?.records()?;
                let (network, _) = Network::new(clock::now(), config.settings.clone(), saved);
                (None, Board::new(network.policy().clone(), network.postures()))
            }
        };
        let (board, outbox) = (Arc::new(board), Arc::<Outbox>::default());
        let sketcher =
            secret.sketcher().classifying(config.classifiers(|id| *id == channel.target));
        let warden =
            secret.warden(board.clone(), outbox.clone(), sketcher, &config.gateway.settings);
        let (witness, link, lost) = (secret.witness(), link.into(), 0.into());
        let report_cipher = secret.derive_report_cipher();
        Ok((Self { channel, find_node, witness, report_cipher, board, outbox, link, lost }, warden))
    }

    /// Never ends. `warn` hears of it each time that the node goes away.
    pub async fn keep_in_touch(&self, warn: impl Fn(&Problem)) {
        let reporting = async {
            loop {
                sleep(REPORT_EVERY).await;
                self.report().await;
            }
        };
        tokio::join!(self.follow(warn), reporting);
    }

    /// Sends the last reports, if there is a node to take them.
    pub async fn finish(&self) {
        let _ = timeout(PATIENCE, self.report()).await;
    }

    async fn follow(&self, warn: impl Fn(&Problem)) {
        let (mut query, mut has_warned) =
            (BriefingQuery { channel: self.channel.clone(), after: None }, false);
        loop {
            let client = lock(&self.link).clone().map_or_else(&self.find_node, Ok);
            let heard = ask(client, &query)
                .await
                .and_then(|(client, briefing)| Ok((client, ours(briefing, self.witness)?)));
            match heard {
                Ok((client, Briefing { version, policy, postures, .. })) => {
                    self.board.post_postures(postures);
                    self.board.post_policy(&policy);
                    (*lock(&self.link), query.after, has_warned) =
                        (Some(client), Some(version), false);
                }
                Err(problem) => {
                    if !std::mem::replace(&mut has_warned, true) {
                        warn(&problem);
                    }
                    (*lock(&self.link), query.after) = (None, None);
                    sleep(RETRY_EVERY).await;
                }
            }
        }
    }

    /// A batch that fails is counted and not sent again, as the node may have taken it.
    async fn report(&self) {
        let mut lost = self.lost.lock().await;
        let Some(client) = lock(&self.link).clone() else { return };
        let (reports, dropped) = self.outbox.take();
        *lost += dropped;
        // A listing can be megabytes long.
        let batches = reports.split_inclusive(|report| matches!(report, Report::Listing(_)));
        for batch in batches.flat_map(|run| run.chunks(BATCH)) {
            let reports = Reports { reports: Vec::from_iter(batch), dropped: *lost };
            let sent = client.report(&self.report_cipher, &reports).await;
            *lost = if sent.is_ok() { 0 } else { *lost + batch.len() as u64 };
        }
    }
}

async fn ask(client: Result<Client>, query: &BriefingQuery) -> Result<(Client, Briefing)> {
    let client = client?;
    let patience = if query.after.is_some() { Duration::MAX } else { PATIENCE };
    let silent = |_| Problem::new("the node does not answer", "check `nerve status`");
    let briefing = timeout(patience, client.briefing(query)).await.map_err(silent)??;
    Ok((client, briefing))
}

fn ours(briefing: Briefing, witness: Digest) -> Result<Briefing> {
    let foreign =
        || Problem::new("the node has another state folder", "give `nerve wrap` the node's --home");
    Some(briefing).filter(|briefing| briefing.witness == witness).ok_or_else(foreign)
}
