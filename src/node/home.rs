//! The state folder: the store, the secrets and the locks. Each is made on first use.

use std::fs::{File, TryLockError};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::{AgentConfig, Config, GatewayConfig, Grant};
use crate::attest::Sightings;
use crate::detect::Sketcher;
use crate::gateway::{
    Board, Callers, Gateway, GatewaySettings, Outbox, Upstream, Warden, Webhooks,
};
use crate::network::{AgentId, Command, Digest, ProcessRole, from_hex, to_hex};
use crate::site::layout;
use crate::store::{RESTORE_SECRET_REMEDY, Store};
use crate::support::{Cipher, Problem, Result, clock, file_problem, files, random};

pub(super) const STORE: &str = "nerve.db";
pub(super) const TOKEN: &str = "token";
pub(super) const SECRET: &str = "secret";
pub(super) const CLUSTER_KEY: &str = "cluster.key";
pub(super) const PROBER_KEY: &str = "prober.key";
const NODE_LOCK: &str = "node.lock";
const ADDRESSES: &str = "node.addresses";

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

/// The root of the callers' tokens and of the gateway's keys.
#[derive(Clone)]
pub struct Secret([u8; 32]);

impl Secret {
    /// Derived, so that it is the same whether or not a node is running.
    pub fn caller_token(&self, caller: &AgentId) -> String {
        to_hex(&self.derive(&format!("caller {caller}")))
    }

    pub fn client_token(&self, client: &str) -> String {
        to_hex(&self.derive(&format!("client {client}")))
    }

    /// Returns a cipher whose key is independent of that of any other `purpose`.
    pub fn derive_cipher(&self, purpose: &str) -> Cipher {
        Cipher::new(&self.derive_key(purpose))
    }

    /// Returns the key of [`Self::derive_cipher`], for a process that has no secret.
    pub(super) fn derive_key(&self, purpose: &str) -> [u8; 32] {
        derive(&self.0, &format!("cipher {purpose}"))
    }

    /// Returns the cipher for the requests and replies of canaries.
    pub fn derive_canary_cipher(&self) -> Cipher {
        self.derive_cipher("canaries")
    }

    /// Returns the cipher for the reports that `nerve wrap` posts to the node.
    pub(super) fn derive_report_cipher(&self) -> Cipher {
        self.derive_cipher("wrap reports")
    }

    pub fn sketcher(&self) -> Sketcher {
        Sketcher::new(&self.derive("sketches"))
    }

    pub(super) fn sketcher_for(&self, config: &Config) -> Sketcher {
        self.sketcher().classifying(config.classifiers(|_| true))
    }

    pub(super) fn warden(
        &self,
        board: Arc<Board>,
        outbox: Arc<Outbox>,
        sketcher: Sketcher,
        settings: &GatewaySettings,
    ) -> Warden {
        let canary_cipher = self.derive_canary_cipher();
        Warden::new(
            board,
            outbox,
            sketcher,
            canary_cipher,
            self.derive("archive"),
            settings.mcp_uri_key,
        )
    }

    /// The gateway that the config describes.
    pub(super) fn gateway(
        &self,
        config: &Config,
        board: &Arc<Board>,
        outbox: &Arc<Outbox>,
    ) -> Result<Gateway> {
        let upstreams = config.agents.iter().filter_map(|(id, agent)| {
            let AgentConfig { protocol, requires_extension, .. } = *agent;
            Some((id.clone(), Upstream { url: agent.url.clone()?, protocol, requires_extension }))
        });
        let tokens = config.agents.keys().map(|id| (self.caller_token(id), id.clone()));
        let GatewayConfig { anonymous, tls, settings, .. } = &config.gateway;
        let (callers, webhooks) =
            (Callers::new(tokens.collect(), *anonymous), Webhooks::new(&self.derive("webhooks")));

        let warden =
            self.warden(board.clone(), outbox.clone(), self.sketcher_for(config), settings);
        Gateway::new(
            settings.clone(),
            upstreams.collect(),
            callers,
            webhooks,
            tls.is_some(),
            warden,
        )
    }

    /// Shows whether two processes have the same secret, and nothing of it.
    pub(super) fn witness(&self) -> Digest {
        Digest::of(self.derive("witness"))
    }

    fn derive(&self, purpose: &str) -> [u8; 16] {
        derive(&self.0, purpose)
    }
}

fn derive<const N: usize>(key: &[u8], purpose: &str) -> [u8; N] {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    let tag = mac.chain_update(purpose).finalize().into_bytes();
    std::array::from_fn(|index| tag[index])
}

impl Grant {
    /// Derived from the control API's own token, which no gateway in a cluster is given.
    pub fn token(self, name: &str, root: &str) -> String {
        to_hex(&derive::<32>(root.as_bytes(), &format!("{name} {} {}", self.role, self.revision)))
    }
}

impl Home {
    pub fn new(folder: PathBuf) -> Self {
        Self(folder)
    }

    pub fn store(&self) -> Result<Store> {
        Store::open(&self.file(STORE)?)
    }

    /// Enters in the audit history what an operator does apart from the network.
    pub fn note(&self, command: &Command) -> Result<()> {
        self.store()?.add_events(&[command.event(clock::now())])
    }

    pub fn secret(&self) -> Result<Secret> {
        self.key(SECRET).map(Secret)
    }

    /// The root that signs invitations.
    pub(super) fn cluster_key(&self) -> Result<[u8; 32]> {
        self.key(CLUSTER_KEY)
    }

    fn key(&self, name: &str) -> Result<[u8; 32]> {
        from_hex(&self.read_or_generate_key(name)?).ok_or_else(|| self.damaged(name))
    }

    /// The secrets that a role cannot do without. An observer gets none.
    pub(super) fn files_for(&self, role: ProcessRole) -> Result<Vec<(String, String)>> {
        let names: &[&str] = match role {
            ProcessRole::Controller => &[SECRET, TOKEN, CLUSTER_KEY],
            ProcessRole::Gateway => &[SECRET],
            ProcessRole::Observer | ProcessRole::Homeostasis => &[],
        };
        names.iter().map(|name| Ok(((*name).into(), self.read_or_generate_key(name)?))).collect()
    }

    /// Takes the secrets of an invitation, and never in place of others.
    pub(super) fn adopt(&self, files: &[(String, String)]) -> Result<()> {
        for (name, text) in
            files.iter().filter(|(name, _)| [SECRET, TOKEN, CLUSTER_KEY].contains(&&**name))
        {
            if self.read_or_create(name, || text.clone())? != *text {
                let problem = Problem::new(
                    "this is not the cluster's",
                    "give this process an empty --home, or delete the file",
                );
                return Err(problem.at(self.0.join(name).display()));
            }
        }
        Ok(())
    }

    pub fn api_token(&self) -> Result<String> {
        let token = self.read_or_generate_key(TOKEN)?;
        if token.is_empty() { Err(self.damaged(TOKEN)) } else { Ok(token) }
    }

    /// None if no node has ever run here.
    pub fn existing_api_token(&self) -> Result<Option<String>> {
        self.read(TOKEN)
    }

    /// Where the prober's keys are, unless the config says otherwise.
    pub(super) fn key_file(&self) -> PathBuf {
        self.0.join(PROBER_KEY)
    }

    pub(super) fn folder(&self) -> &Path {
        &self.0
    }

    /// What this machine has seen of a prober's log.
    pub fn sightings(&self, prober: &str) -> Result<Sightings> {
        let name = sightings_file(prober);
        let parse = |text: String| serde_json::from_str(&text).map_err(|_| self.damaged(&name));
        self.read(&name)?.map_or(Ok(Sightings::default()), parse)
    }

    pub fn remember(&self, prober: &str, sightings: &Sightings) -> Result<()> {
        let text = serde_json::to_string(sightings).expect("checkpoints are text");
        files::replace(&self.0.join(sightings_file(prober)), &text)
    }

    /// Waits for any other process that is doing this.
    pub fn take_turn(&self, task: &str) -> Result<File> {
        let path = self.file(&format!("locks/{task}"))?;
        File::create(&path).and_then(|file| file.lock().map(|()| file)).map_err(file_problem(&path))
    }

    pub fn has_running_node(&self) -> Result<bool> {
        Ok(self.0.join(NODE_LOCK).exists() && self.try_lock(NODE_LOCK)?.is_none())
    }

    pub(super) fn claim_for_node(&self) -> Result<File> {
        self.try_lock(NODE_LOCK)?.ok_or_else(|| {
            let remedy = "attach to it with `nerve`, or give this one its own --home";
            Problem::new("a node is already running on this state folder", remedy)
                .at(self.0.display())
        })
    }

    /// The right to probe an agent, unless another process has it. It ends with the process.
    pub(super) fn claim_for_probe(&self, agent: &AgentId) -> Result<Option<File>> {
        self.try_lock(&format!("locks/{}", to_hex(Digest::of(agent.as_str()).bytes())))
    }

    /// The config may leave the ports to the system, so the node writes down what it got.
    pub(super) fn record_addresses(&self, api: SocketAddr, gateway: SocketAddr) -> Result<()> {
        files::replace(&self.file(ADDRESSES)?, &format!("{api}\n{gateway}"))
    }

    /// Where the node that last ran here served its API and its gateway.
    pub fn addresses(&self) -> Option<[SocketAddr; 2]> {
        let text = self.read(ADDRESSES).ok()??;
        let (api, gateway) = text.split_once('\n')?;
        Some([api.parse().ok()?, gateway.parse().ok()?])
    }

    fn try_lock(&self, name: &str) -> Result<Option<File>> {
        let path = self.file(name)?;
        let file = File::create(&path).map_err(file_problem(&path))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(file_problem(&path)(error)),
        }
    }

    /// The path of a file, once its folder exists. A folder made here is the owner's alone.
    fn file(&self, name: &str) -> Result<PathBuf> {
        let path = self.0.join(name);
        files::make_private_folder_for(&path).map(|()| path)
    }

    pub(super) fn read(&self, name: &str) -> Result<Option<String>> {
        let bytes = files::read_if_present(&self.0.join(name))?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).trim().into()))
    }

    fn read_or_create(&self, name: &str, make: impl FnOnce() -> String) -> Result<String> {
        if let Some(text) = self.read(name)? {
            return Ok(text);
        }
        files::create_private(&self.0.join(name), &make())?;
        self.read(name)?.ok_or_else(|| self.damaged(name))
    }

    /// Refuses to generate a secret while the store has baselines encrypted with a missing one.
    fn read_or_generate_key(&self, name: &str) -> Result<String> {
        let path = self.0.join(name);
        if name == SECRET
            && !path.exists()
            && self.0.join(STORE).exists()
            && self.store()?.has_encrypted_baselines()?
        {
            let cause = "this file is missing, and the baselines in nerve.db are encrypted with it";
            return Err(Problem::new(cause, RESTORE_SECRET_REMEDY).at(path.display()));
        }
        self.read_or_create(name, || to_hex(&random::<32>()))
    }

    fn damaged(&self, name: &str) -> Problem {
        let remedy = "restore it from a copy, or delete it to have a new one made";
        Problem::new("this file is damaged", remedy).at(self.0.join(name).display())
    }
}

fn sightings_file(prober: &str) -> String {
    format!("checkpoints/{}.json", layout::slug(prober))
}
