//! `nerve ingest`: tells a running node of traffic that did not pass through its gateway.

use std::path::PathBuf;

use super::context::Context;
use super::observations::{self, Account};
use super::output;
use crate::api::{Client, Ingested};
use crate::ingest::{Content, Entry, otlp};
use crate::support::Result;

const BATCH_BYTES: usize = 1 << 18;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Observations, one JSON object a line, or OTLP traces; plain or gzipped; - for standard input
    file: PathBuf,
}

#[derive(Default)]
struct Batch {
    body: Vec<u8>,
    /// The number that each of its lines has in the file.
    numbers: Vec<u64>,
}

pub(super) async fn run(args: Args, context: &Context) -> Result<()> {
    let client = context.client()?;
    let (mut lines, mut account) = observations::open(&args.file)?;
    let (mut batch, mut spans) = (Batch::default(), 0);
    let ending = loop {
        match lines.next_entry() {
            Ok(Some(Entry { number, content: Content::Spans(encoding), bytes })) => {
                match otlp::decode(bytes, encoding) {
                    Ok(read) => {
                        client.export(bytes.into(), encoding.media_type()).await?;
                        spans += read.len() as u64;
                    }
                    Err(error) => account.skip(number, error.into()),
                }
            }
            Ok(Some(line)) => {
                batch.body.extend(line.bytes.iter().chain(b"\n"));
                batch.numbers.push(line.number);
            }
            end => break end.map(drop),
        }
        // A line from `tail -f` must not wait for company.
        if batch.body.len() >= BATCH_BYTES || !lines.has_line_ready() {
            send(&client, std::mem::take(&mut batch), &mut account).await?;
        }
    };
    send(&client, batch, &mut account).await?;
    account.taken += spans;
    let what = if spans > 0 { "spans" } else { "exchanges" };
    let (taken, skipped) = (account.taken, account.skipped);
    context.show(&serde_json::json!({"accepted": taken, "rejected": skipped}), || {
        output::line(format_args!("The node took {taken} {what}; skipped {skipped} lines."));
    });
    account.close(ending)
}

async fn send(client: &Client, batch: Batch, account: &mut Account<'_>) -> Result<()> {
    let Some(first) = batch.numbers.first() else { return Ok(()) };
    let stopped =
        |problem: crate::support::Problem| problem.at(format_args!("stopped at line {first}"));
    let Ingested { accepted, rejected } = client.observe(batch.body).await.map_err(stopped)?;
    account.taken += accepted;
    for (line, problem) in rejected {
        account.skip(
            batch.numbers.get(line.wrapping_sub(1) as usize).copied().unwrap_or(*first),
            problem,
        );
    }
    Ok(())
}
