//! `nerve publish`.

use std::path::PathBuf;

use super::context::{Context, Reason};
use super::output;
use crate::network::Action;
use crate::node::Publisher;
use crate::support::{Problem, Result};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The site's folder; other files in it are kept [default: `publish_dir` in the config]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Say what would be disclosed, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    reason: Reason,
}

pub(super) fn run(args: Args, context: &Context) -> Result<()> {
    let config = context.config_or_default()?;
    let folder = args.folder.or(config.prober.publish_dir.clone()).ok_or_else(|| {
        Problem::new("no folder was named", "give one, or set `publish_dir` under [prober]")
    })?;
    let publisher = Publisher::open(&context.home()?, &config, &folder)?
        .ok_or_else(Publisher::nothing_signed)?;
    let disclosure = publisher.disclosure()?;
    context.show(&disclosure, || {
        output::line(format_args!("This discloses {}.", disclosure.summary()));
        output::line("");
        let agents = disclosure.endpoints.iter().map(|(id, endpoint)| [id.to_string(), endpoint.clone()]);
        output::table(["AGENT", "ADDRESS"], agents);
        output::line("");
        disclosure.public_batteries.iter().for_each(|digest| output::line(format_args!("Public battery: {digest}")));
        output::line("Any other battery shows only its digest and the names of its regions and classes. No reply is published.");
    });
    if !args.dry_run {
        let command = args.reason.command(Action::Publish { folder: disclosure.folder.clone() })?;
        publisher.publish()?;
        context.home()?.note(&command)?;
        output::note(format_args!(
            "Published in {}. Readers need the keys that `nerve key export` prints.",
            folder.display()
        ));
    }
    Ok(())
}
