//! `nerve key`. No private key is ever printed.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use serde_json::json;

use super::context::{Context, Reason};
use super::output;
use crate::attest::{Identity, KeySet, KeyStatus, MAX_DOCUMENT_BYTES, PublicKey};
use crate::network::{self, Action};
use crate::node::{Anchors, Config, Keyring, Publisher};
use crate::site::{Place, layout};
use crate::support::{Problem, Result};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show this prober's keys with their thumbprint, and the keys that it trusts
    Show,
    /// Print the public keys, as a JWKS for `nerve key trust` and `nerve verify --keys`
    Export,
    /// Add another prober's public keys to keys/, or update them
    Trust {
        /// What its `nerve key export` printed, or its site
        #[arg(value_name = "FILE|URL")]
        source: PathBuf,
        /// The thumbprint that its owner gave you; without it, a terminal asks
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        thumbprint: Option<String>,
        #[command(flatten)]
        reason: Reason,
    },
    /// Replace this prober's keys; the old ones sign too for one cadence
    Rotate(Reason),
    /// Void all that a key has signed, whether it is this prober's or in keys/
    Revoke {
        /// The key's id, as `nerve key show` lists it
        #[arg(allow_hyphen_values = true)]
        kid: String,
        #[command(flatten)]
        reason: Reason,
    },
}

pub(super) async fn run(command: Command, context: &Context) -> Result<()> {
    let config = context.config_or_default()?;
    let anchors = Anchors(config.keys.clone());
    let keyring = || context.home().map(|home| Keyring::new(&home, &config.prober));
    match command {
        Command::Export => output::json(&keyring()?.identity()?.public_keys()),
        Command::Show => show(&keyring()?.identity()?, &anchors, context)?,
        Command::Trust { source, thumbprint, reason } => {
            trust(&source, thumbprint, &reason, &anchors, context).await?
        }
        Command::Rotate(reason) => {
            let command = reason.command(Action::RotateKeys)?;
            let identity = keyring()?.rotate(config.prober.cadence_hours)?;
            note(&command, context);
            announce(&identity, &anchors, &config, context)?;
        }
        Command::Revoke { kid, reason } => {
            let command = reason.command(Action::RevokeKey { kid: kid.clone() })?;
            match keyring()?.revoke(&kid)? {
                Some(identity) => {
                    note(&command, context);
                    announce(&identity, &anchors, &config, context)?;
                    output::note("What that key signed is void, so probe each agent again.");
                }
                None => {
                    revoke_anchor(&kid, &anchors, context)?;
                    note(&command, context);
                }
            }
        }
    }
    Ok(())
}

/// Keys can be trusted and revoked on a machine where no state can be written.
fn note(command: &network::Command, context: &Context) {
    if let Err(problem) = context.home().and_then(|home| home.note(command)) {
        output::complain("warning", &problem.at("it is done, but not in the audit history"));
    }
}

fn table<'a>(keys: impl IntoIterator<Item = &'a PublicKey>) {
    let row = |key: &PublicKey| {
        let until = key.not_after.map(|end| format!(" after {end}")).unwrap_or_default();
        [
            key.prober.clone(),
            key.role.to_string(),
            key.kid.clone(),
            format!("{}{until}", key.status),
        ]
    };
    output::table(["PROBER", "ROLE", "KEY", "STATUS"], keys.into_iter().map(row));
}

fn describe(set: &KeySet) {
    table(&set.keys);
    output::line(format_args!("Thumbprint of these keys together: {}", set.thumbprint()));
}

fn show(identity: &Identity, anchors: &Anchors, context: &Context) -> Result<()> {
    let (own, loaded) = (identity.public_keys(), anchors.load()?);
    let mut trusted = Vec::from_iter(loaded.iter());
    trusted.sort_by_key(|key| (&key.prober, key.status));
    let whole = json!({"prober": identity.prober(), "thumbprint": own.thumbprint(), "keys": own.keys, "trusted": trusted});
    context.show(&whole, || {
        describe(&own);
        if !trusted.is_empty() {
            output::line("");
            output::line(format_args!("Trusted, in {}:", anchors.0.display()));
            table(trusted.iter().copied());
        }
    });
    Ok(())
}

/// After a change to this prober's own keys.
fn announce(
    identity: &Identity,
    anchors: &Anchors,
    config: &Config,
    context: &Context,
) -> Result<()> {
    let own = identity.public_keys();
    own.keys.iter().try_for_each(|key| anchors.restrict(key))?;
    show(identity, anchors, context)?;
    output::note(
        "Give readers the new keys and this thumbprint. Nothing changes for them until they run `nerve key trust`.",
    );
    Publisher::refresh(&context.home()?, config)
}

fn revoke_anchor(kid: &str, anchors: &Anchors, context: &Context) -> Result<()> {
    let unknown =
        || Problem::new(format!("there is no key `{kid}`"), "`nerve key show` lists them");
    let mut key = anchors.load()?.get(kid).ok_or_else(unknown)?.clone();
    key.revoke();
    anchors.restrict(&key)?;
    context.show(&key, || table([&key]));
    Ok(())
}

async fn trust(
    source: &Path,
    given: Option<String>,
    reason: &Reason,
    anchors: &Anchors,
    context: &Context,
) -> Result<()> {
    let place = Place::new(source)?.without_page();
    let place = if place.is_folder() { place.join(layout::KEYS) } else { place };
    let bytes = place.read(MAX_DOCUMENT_BYTES).await?.ok_or_else(|| place.missing())?;
    let offered = KeySet::parse(&bytes).map_err(|error| Anchors::unusable(error).at(&place))?;
    // One owner with two names would count twice where several probers must agree.
    let live = offered.keys.iter().filter(|key| key.status != KeyStatus::Revoked);
    let [prober] = Vec::from_iter(BTreeSet::from_iter(live.map(|key| &key.prober)))[..] else {
        let problem = Problem::new(
            "it does not hold the keys of exactly one prober",
            "trust each prober's own `nerve key export`",
        );
        return Err(problem.at(&place));
    };
    let known = anchors.load()?;
    let is_moved = |key: &&PublicKey| {
        known.get(&key.kid).is_some_and(|own| (&own.prober, own.role) != (&key.prober, key.role))
    };
    if let Some(key) = offered.keys.iter().find(is_moved) {
        let cause = format!("the key {} is trusted already, for another prober or role", key.kid);
        return Err(Problem::new(cause, "ask its owner; a key has one of each").at(&place));
    }
    let command = reason.command(Action::TrustKeys { prober: prober.clone() })?;
    if !context.json {
        describe(&offered);
    }
    confirm(&offered.thumbprint(), given)?;
    offered.keys.iter().try_for_each(|key| anchors.restrict(key))?;
    let new = Vec::from_iter(offered.keys.iter().filter(|key| known.get(&key.kid).is_none()));
    let file = if new.is_empty() { anchors.0.clone() } else { anchors.add(prober, &new)? };
    context.show(
        &json!({"prober": prober, "added": new, "file": file.display().to_string()}),
        || {
            output::line(format_args!("{prober} is trusted, in {}.", file.display()));
        },
    );
    note(&command, context);
    Ok(())
}

fn confirm(thumbprint: &str, given: Option<String>) -> Result<()> {
    let refusal = |cause| {
        let remedy = "have its owner read you the thumbprint in `nerve key show`, and pass that as --thumbprint";
        Err(Problem::new(format!("nothing was trusted: {cause}"), remedy))
    };
    match given {
        Some(given) if given.trim() == thumbprint => Ok(()),
        Some(_) => refusal("these keys have another thumbprint"),
        None if io::stdin().is_terminal() && io::stderr().is_terminal() => {
            output::note(format_args!(
                "Has its owner confirmed {thumbprint} to you, by another way than this? [y/N]"
            ));
            let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
            if ["y", "yes"].contains(&&*answer.trim().to_lowercase()) {
                Ok(())
            } else {
                refusal("you did not confirm")
            }
        }
        None => refusal("the thumbprint is not confirmed"),
    }
}
