//! What leaves the console: a copied id, and a JSON file.

use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::source::Source;
use crate::api::{Arrangement, Item, Place, Row, Scene, SceneQuery, Tab};
use crate::support::{Result, escape_unprintable, file_problem, off_thread};

/// It may be pasted into a terminal, so nothing in it can be obeyed.
pub(super) fn full_id(row: &Row) -> String {
    escape_unprintable(&match &row.item {
        Item::Agent(own) => own.agent_id.to_string(),
        Item::Surface(own) => own.agent_id.to_string(),
        Item::Channel(own) => own.channel_id.to_string(),
        Item::Alerts(own) => Vec::from_iter(own.ids.iter().map(u64::to_string)).join(" "),
        Item::Silence(own) => own.id.to_string(),
        Item::Skill(own) => own.name.clone(),
        Item::Run(own) => own.run_id.clone(),
        Item::Task(own) => own.task_id.clone(),
        Item::Attestation(own) => own.agent_id.to_string(),
        Item::Observer(own) => own.observer_id.to_string(),
        Item::Process(own) => own.process.id.to_string(),
        Item::Rule(own) => own.rule.clone(),
        Item::Clue(own) => own.sentence.clone(),
        Item::Sample(own) => own.reference.clone().unwrap_or_else(|| own.at.to_string()),
        Item::Event(own) => own.event.summary.clone(),
    })
}

/// Writes every row that matches, or all the evidence on an agent, to a new file in this folder.
pub(super) async fn write(source: &Source, query: SceneQuery) -> Result<PathBuf> {
    let whole = SceneQuery { reach: usize::MAX, ..query };
    let unarranged =
        |place| SceneQuery { place, arrangement: Arrangement::default(), ..whole.clone() };
    let (name, scene, mut content) = match &whole.place {
        Place::Agent(id, Tab::Why) => {
            let scene = source.scene(unarranged(whole.place.clone())).await?;
            let history = source.scene(unarranged(Place::Agent(id.clone(), Tab::History))).await?;
            let content = json!({"agent": scene.profile, "evidence": rows(&scene, 0), "history": rows(&history, 0)});
            ("evidence".into(), scene, content)
        }
        place => {
            let scene = source.scene(whole.clone()).await?;
            let content = json!({"place": place, "filter": whole.arrangement.filter, "rows": rows(&scene, whole.pane)});
            let name = match place {
                Place::View(view) => format!("{view:?}"),
                Place::Agent(_, tab) => format!("{tab:?}"),
                _ => "rows".into(),
            };
            (name.to_lowercase(), scene, content)
        }
    };
    let network = scene.summary.network;
    (content["network"], content["at"]) =
        (json!(network.homeostasis.network_id), json!(network.at));
    let start = format!("nerve-{name}-{}-", network.at.time_of_day().replace(':', ""));
    let save = move || {
        let folder = std::env::current_dir().map_err(file_problem(".".as_ref()))?;
        let create = || {
            let mut file = tempfile::Builder::new()
                .prefix(&start)
                .rand_bytes(3)
                .suffix(".json")
                .tempfile_in(&folder)?;
            writeln!(file, "{}", escape_unprintable(&content.to_string()))?;
            Ok(file.keep()?.1)
        };
        create().map_err(file_problem(&folder))
    };
    off_thread(save).await
}

/// Each without the name of its kind around it.
fn rows(scene: &Scene, pane: usize) -> Vec<Value> {
    let rows = scene.pages.get(pane).into_iter().flat_map(|page| &page.rows);
    rows.filter_map(|row| Some(json!(row.item).as_object_mut()?.values_mut().next()?.take()))
        .collect()
}
