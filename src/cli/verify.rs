//! `nerve verify`: check signed documents against the keys that the reader trusts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::context::Context;
use super::{Outcome, output};
use crate::attest::{self, Bundle, Check, Policy, Reading, Review, Statement, TrustedKeys};
use crate::network::{AgentId, Digest, Share, Timestamp, counted};
use crate::node::{Anchors, Keyring};
use crate::prober::{Battery, Grading};
use crate::site::{Gatherer, Place};
use crate::support::{Problem, Result, clock, http as web};

#[derive(clap::Args)]
pub(super) struct Args {
    /// A document, a folder of them, or a published site; several for several probers
    #[arg(required = true, value_name = "FILE|DIR|URL")]
    sources: Vec<PathBuf>,
    /// A JWKS file, or a folder of them, to trust [default: keys/ beside the config, and this prober's own]
    #[arg(long, value_name = "PATH")]
    keys: Option<PathBuf>,
    /// Audit the documents against this site or log.jsonl
    #[arg(long, value_name = "FILE|DIR|URL")]
    log: Option<PathBuf>,
    /// Check freshness at this time, and not now
    #[arg(long, value_name = "TIME")]
    at: Option<Timestamp>,
    #[command(flatten)]
    policy: PolicyArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "What it must show")]
struct PolicyArgs {
    /// It is about this agent; the other agents of a site are left out
    #[arg(long, value_name = "ID")]
    agent: Option<AgentId>,
    /// It was measured at this address
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// It was measured with this battery
    #[arg(long, value_name = "DIGEST|NAME|FILE")]
    battery: Option<String>,
    /// This region is covered; may be repeated
    #[arg(long, value_name = "REGION|all")]
    require: Vec<String>,
    /// The pass mark was at least this
    #[arg(long, value_name = "RATE", value_parser = share)]
    min_threshold: Option<Share>,
    /// The margin around the pass mark was at most this
    #[arg(long, value_name = "RATE", value_parser = share)]
    max_margin: Option<Share>,
    /// So many probers find each required region covered, or every region if none is named
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u16).range(1..))]
    min_probers: Option<u16>,
}

fn share(text: &str) -> Result<Share, &'static str> {
    let number = text.parse::<f64>().ok();
    number
        .and_then(|number| number.try_into().ok())
        .ok_or("give a number from 0 to 1, such as 0.85")
}

/// As a plan names it.
pub(super) fn endpoint(text: &str) -> String {
    web::parse_url(text).map_or(text.into(), |url| web::redacted(&url))
}

impl PolicyArgs {
    fn policy(self) -> Result<Policy> {
        let digest = |text: String| match text.starts_with("sha256:") {
            true => text
                .parse::<Digest>()
                .map_err(|error| Problem::new(error, "`nerve battery hash FILE` prints one")),
            false => Battery::open(text.as_ref(), Path::new(""), &Grading::default())
                .map(|own| own.digest()),
        };
        Ok(Policy {
            agent: self.agent,
            endpoint: self.endpoint.as_deref().map(endpoint),
            battery: self.battery.map(digest).transpose()?,
            require: self.require,
            min_threshold: self.min_threshold,
            max_margin: self.max_margin,
            min_probers: self.min_probers.map(Into::into),
        })
    }
}

pub(super) async fn run(args: Args, context: &Context) -> Result<Outcome> {
    let sources = args.sources.iter().map(|name| Place::new(name)).collect::<Result<Vec<_>>>()?;
    let (keys, policy) = (trusted_keys(args.keys.as_deref(), context)?, args.policy.policy()?);
    let now = args.at.unwrap_or_else(clock::now);
    let gatherer = Gatherer { keys: &keys, agent: policy.agent.as_ref(), now, keep: None };
    let mut bundles = Vec::new();
    for source in &sources {
        bundles.push(gatherer.gather(source).await?);
    }
    if let Some(log) = &args.log {
        let signed = bundles.iter_mut().find(|bundle| !bundle.documents.is_empty());
        if let Some(bundle) = signed {
            gatherer.add_log(&Place::new(log)?, bundle).await?;
        }
    }
    let review = review(&bundles, &policy, now, context)?;
    let outcome = report(&review, &bundles, context);
    // The process is about to end, and freeing a large site would only delay that.
    std::mem::forget(bundles);
    Ok(outcome)
}

pub(super) fn trusted_keys(named: Option<&Path>, context: &Context) -> Result<TrustedKeys> {
    let keys = match named {
        Some(path) if !path.exists() => return Err(Place::Path(path.into()).missing()),
        Some(path) => Anchors(path.into()).load()?,
        None => {
            let config = context.config_or_default()?;
            Anchors(config.keys).load_with(&Keyring::new(&context.home()?, &config.prober))?
        }
    };
    let remedy = "add the prober's with `nerve key trust`, or pass them as --keys FILE";
    if keys.is_empty() {
        Err(Problem::new("there are no trusted keys to verify with", remedy))
    } else {
        Ok(keys)
    }
}

/// Against what this machine has seen of each prober before, which it brings up to date.
pub(super) fn review(
    bundles: &[Bundle],
    policy: &Policy,
    now: Timestamp,
    context: &Context,
) -> Result<Review> {
    let documents = bundles
        .iter()
        .flat_map(|bundle| &bundle.documents)
        .map(|(_, own)| own.statement().prober());
    let logs = bundles.iter().flat_map(|bundle| &bundle.logs).map(|(_, log)| log.prober.as_str());
    let forgetful = |problem: Problem| {
        output::complain("warning", &problem.at("cannot remember this checkpoint"))
    };
    let Ok((_turn, home)) = context
        .home()
        .and_then(|home| Ok((home.take_turn("checkpoints")?, home)))
        .map_err(forgetful)
    else {
        return Ok(Review::new(bundles, policy, &mut BTreeMap::new(), now));
    };
    let recall = |prober: &str| Ok((prober.to_owned(), home.sightings(prober)?));
    let before: BTreeMap<_, _> = BTreeSet::from_iter(documents.chain(logs))
        .into_iter()
        .map(recall)
        .collect::<Result<_>>()?;
    let mut memory = before.clone();
    let review = Review::new(bundles, policy, &mut memory, now);
    for (prober, seen) in memory.iter().filter(|(prober, seen)| before.get(*prober) != Some(seen)) {
        home.remember(prober, seen).unwrap_or_else(forgetful);
    }
    Ok(review)
}

pub(super) fn report(review: &Review, bundles: &[Bundle], context: &Context) -> Outcome {
    #[derive(Serialize)]
    struct Report<'a> {
        #[serde(flatten)]
        review: &'a Review,
        #[serde(skip_serializing_if = "Option::is_none")]
        statement: Option<&'a Statement>,
    }
    let named = match bundles {
        [Bundle { name, documents, .. }] => documents.first().filter(|(own, _)| own == name),
        _ => None,
    };
    let statement = named.filter(|_| review.valid).map(|(_, document)| document.statement());
    context.show(&Report { review, statement }, || {
        output::line(headline(review, statement));
        if !review.regions.is_empty() {
            output::line("");
            table(&review.regions);
        }
        output::line("");
        review.checks.iter().for_each(|check| output::line(check_line(check)));
    });
    review
        .refusal
        .iter()
        .for_each(|refusal| output::note(format_args!("hint: {}", refusal.remedy)));
    if review.valid { Outcome::Done } else { Outcome::Negative }
}

/// Valid does not mean covered, so that comes first.
fn headline(review: &Review, statement: Option<&Statement>) -> String {
    match (&review.refusal, statement) {
        (Some(refusal), _) => {
            format!("INVALID {}: {}", refusal.place, refusal.reason).replacen(" :", ":", 1)
        }
        (_, Some(Statement::Abort(abort))) => {
            format!("VALID: a run on {} was aborted: {}", abort.plan.agent.id, abort.reason)
        }
        (_, Some(Statement::Announcement(run))) => {
            format!("VALID: the announcement of run {}", run.run_id)
        }
        _ => format!("VALID: {}", coverage(&review.regions)),
    }
}

fn coverage(readings: &[Reading]) -> String {
    let agents = BTreeSet::from_iter(readings.iter().map(|reading| &reading.agent_id));
    let regions = |covered| {
        let such = readings.iter().filter(move |reading| reading.covered == covered);
        BTreeSet::from_iter(such.map(|reading| (&reading.agent_id, &reading.region_id)))
    };
    let (yes, no) = (regions(true), regions(false));
    let (covered, disputed, uncovered) = (&yes - &no, &yes & &no, &no - &yes);
    let parts =
        [("covers", covered), ("does NOT cover", uncovered), ("divides the probers on", disputed)];
    match Vec::from_iter(agents)[..] {
        [] => "it holds no result, so it shows nothing to be covered".into(),
        [agent] => {
            let said =
                parts.iter().filter(|(_, regions)| !regions.is_empty()).map(|(verb, regions)| {
                    format!(
                        "{verb} {}",
                        Vec::from_iter(regions.iter().map(|(_, id)| format!("\"{id}\"")))
                            .join(", ")
                    )
                });
            format!("{agent} {}", Vec::from_iter(said).join(", and "))
        }
        ref several => {
            let [(_, covered), rest @ ..] = &parts;
            let others: usize = rest.iter().map(|(_, regions)| regions.len()).sum();
            format!(
                "{} agents cover {}, and do NOT cover {others}",
                several.len(),
                counted(covered.len(), "region")
            )
        }
    }
}

pub(super) fn table(readings: &[Reading]) {
    let row = |reading: &Reading| {
        [
            reading.agent_id.to_string(),
            reading.region_id.clone(),
            reading.standing().into(),
            format!("{} of {}", reading.passed, reading.tasks),
            reading
                .terms
                .as_ref()
                .map_or("--".into(), |terms| format!("{} ±{}", terms.threshold, terms.margin)),
            reading.expires_at.to_string(),
            reading.battery_digest.short(),
            reading.prober.clone(),
        ]
    };
    let titles =
        ["AGENT", "REGION", "COVERAGE", "PASSED", "NEEDS", "FRESH UNTIL", "BATTERY", "PROBER"];
    output::table(titles, readings.iter().map(row));
}

fn check_line(Check { step, outcome, detail }: &Check) -> String {
    let mark = match outcome {
        attest::Outcome::Passed => "ok",
        attest::Outcome::Failed => "FAILED",
        attest::Outcome::Skipped => "--",
    };
    format!("{mark:<7}{:<11}{detail}", step.to_string())
}
