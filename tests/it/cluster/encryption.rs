//! Encryption of sketches and baselines on NATS, and delivery of the data key.

use std::io::Read;
use std::time::Duration;

use futures_util::StreamExt;
use nerve::network::{Digest, Epoch, partition, to_hex};

use super::forgery::{connect, sign_bytes, stored};
use super::*;
use crate::live_numbers::{MAX_CHANCE_MATCHES, count_salaries, list_salaries};
use crate::upgrade::restore;

const BASELINES: &str = "KV_nerve_baselines";
const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// Returns `bytes` followed by the content of every zstd frame in them, recursively.
fn expand_frames(bytes: &[u8]) -> Vec<u8> {
    let mut expanded = bytes.to_vec();
    for offset in memchr::memmem::find_iter(bytes, &ZSTD_MAGIC) {
        let mut content = Vec::new();
        let mut decoder = zstd::Decoder::with_buffer(&bytes[offset..]).unwrap().single_frame();
        if decoder.read_to_end(&mut content).is_ok() {
            expanded.extend(expand_frames(&content));
        }
    }
    expanded
}

fn count_stored_salaries(cluster: &Cluster, stream: &str) -> usize {
    let messages = stored(cluster, stream);
    count_salaries(&Vec::from_iter(messages.iter().flat_map(|(_, bytes)| expand_frames(bytes))))
}

fn format_pricing_topic(seat_index: usize, key: &str) -> String {
    format!("$KV.nerve_baselines.{}.{seat_index}.{key}", partition(&"pricing".parse().unwrap()))
}

fn start_controller(cluster: &mut Cluster) {
    cluster.start("c1");
    eventually("the streams", || cluster.of("c1").read("node.log").contains("is active"));
}

/// Sends a key request for each invitation in order, and returns the index of the request that
/// each of the first `response_count` responses is for.
fn request_data_key(
    cluster: &Cluster,
    invitations: &[String],
    response_count: usize,
) -> Vec<usize> {
    let public_keys = Vec::from_iter((9..).take(invitations.len()).map(|byte| [byte; 32]));
    RUNTIME.block_on(async {
        let client = async_nats::connect(cluster.nats.url()).await.unwrap();
        let responses = client.subscribe("nerve.keys.*").await.unwrap();
        for (invitation, public_key) in invitations.iter().zip(&public_keys) {
            let request = json!([1, {"public_key": public_key}]).to_string();
            let signed = sign_bytes(invitation, "nerve.keys", request.as_bytes(), |_| ());
            client.publish("nerve.keys", signed.into()).await.unwrap();
        }
        let indexes = responses.take(response_count).map(|response| {
            public_keys.iter().position(|key| response.subject.ends_with(&to_hex(key))).unwrap()
        });
        tokio::time::timeout(Duration::from_secs(120), indexes.collect()).await.unwrap()
    })
}

#[test]
fn nats_stores_no_live_number() {
    let mut cluster = Cluster::new();
    ["c1", "g1", "o1", "o2"].into_iter().for_each(|id| cluster.start(id));
    cluster.wait_for_cover("c1", 2);
    cluster.wait_for_gateways();
    for salary in &list_salaries()[..30] {
        cluster.shops.set_price(*salary);
        assert!(cluster.call("g1", "pricing").contains(&salary.to_string()));
    }
    eventually("the sketches", || cluster.of("c1").agent("pricing")["learning"]["seen"] == 30);
    // A seat writes its mark after its baselines.
    let mark_subject = format_pricing_topic(0, "mark.0");
    let read_mark =
        || stored(&cluster, BASELINES).into_iter().find(|(subject, _)| *subject == mark_subject);
    let previous_mark = read_mark();
    eventually("a checkpoint", || read_mark().is_some_and(|mark| Some(mark) != previous_mark));

    for stream in ["NERVE_TRAFFIC", "NERVE_INPUTS", "NERVE_JOURNAL", "KV_nerve_board", BASELINES] {
        assert!(count_stored_salaries(&cluster, stream) <= MAX_CHANCE_MATCHES, "{stream}");
    }
}

#[test]
fn plaintext_baselines_are_inherited_and_encrypted() {
    let sql = "SELECT state FROM baselines WHERE agent = 'hr' LIMIT 1";
    let fixture_sandbox = Sandbox::new();
    let state: Vec<u8> = restore(&fixture_sandbox, 5).query_one(sql, [], |row| row.get(0)).unwrap();
    // Serial, variant index, agent, epoch, era, sequence and state, as version 0.1.0 wrote them.
    let message =
        postcard::to_vec(&(1u64, 0u32, "pricing", Epoch::default(), 0u64, 0u64, state)).unwrap();
    let mut cluster = Cluster::new();
    // The baseline has 60 of its 100 replies.
    let raise_baseline_size = |config: &str| config.replace("exchanges = 40", "exchanges = 100");
    cluster.shops.config = raise_baseline_size(&cluster.shops.config);
    cluster
        .of("c1")
        .write("nerve.toml", &raise_baseline_size(&cluster.of("c1").read("nerve.toml")));
    start_controller(&mut cluster);
    for (seat_index, id) in ["o1", "o2"].into_iter().enumerate() {
        let topic = format_pricing_topic(seat_index, &to_hex(&Digest::of("pricing").bytes()[..16]));
        let signed = sign_bytes(&cluster.invite(id), &topic, &message, |_| ());
        RUNTIME.block_on(async {
            let jetstream = connect(&cluster).await;
            jetstream.publish(topic + ".0", signed.into()).await.unwrap().await.unwrap();
        });
    }
    assert_eq!(count_stored_salaries(&cluster, BASELINES), 60);

    ["o1", "o2", "g1"].into_iter().for_each(|id| cluster.start(id));
    eventually("the encryption", || {
        count_stored_salaries(&cluster, BASELINES) <= MAX_CHANCE_MATCHES
    });
    // After a restart the observers have only the encrypted copies.
    ["o1", "o2"].into_iter().for_each(|id| cluster.kill(id));
    ["o1", "o2"].into_iter().for_each(|id| cluster.start(id));
    cluster.wait_for_gateways();
    cluster.call("g1", "pricing");
    let read_reply_count = || cluster.of("c1").agent("pricing")["learning"]["seen"].as_u64();
    eventually("the sketch", || read_reply_count() > Some(0));
    assert_eq!(read_reply_count(), Some(61));
}

#[test]
fn only_unrevoked_observers_get_data_key() {
    let mut cluster = Cluster::new();
    let config = cluster.of("c1").read("nerve.toml");
    cluster.of("c1").write("nerve.toml", &format!("cluster.revoked = ['o2']\n{config}"));
    start_controller(&mut cluster);
    let foreign = Sandbox::with_config("").run("cluster invite o1 --role observer").ok();
    let invitations = [foreign, cluster.invite("h1"), cluster.invite("o2"), cluster.invite("o1")];
    assert_eq!(request_data_key(&cluster, &invitations, 1), [3]);
}

#[test]
fn standby_serves_data_key() {
    let mut cluster = Cluster::new();
    start_controller(&mut cluster);
    cluster.start("c2");
    eventually("the standby", || {
        cluster.of("c1").status()["processes"].as_array().unwrap().len() == 2
    });
    assert_eq!(request_data_key(&cluster, &[cluster.invite("o1")], 2), [0, 0]);
}
