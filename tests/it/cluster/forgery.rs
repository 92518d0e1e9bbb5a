//! What someone who can publish on NATS, or holds one invitation, cannot do.

use async_nats::jetstream::stream::RawMessageErrorKind;
use base64ct::{Base64UrlUnpadded, Encoding};
use ed25519_dalek::{Signer, SigningKey};
use nerve::network::{Digest, ProcessRole};

use super::*;

type Pass = (String, ProcessRole, [u8; 32], Vec<u8>);
type Sealed = (Pass, Vec<u8>, Vec<u8>);

pub(super) async fn connect(cluster: &Cluster) -> async_nats::jetstream::Context {
    async_nats::jetstream::new(async_nats::connect(cluster.nats.url()).await.unwrap())
}

/// Each message of a stream, with its subject.
pub(super) fn stored(cluster: &Cluster, stream: &str) -> Vec<(String, Vec<u8>)> {
    RUNTIME.block_on(async {
        let (stream, mut all) =
            (connect(cluster).await.get_stream(stream).await.unwrap(), Vec::new());
        for sequence in 1..=stream.cached_info().state.last_sequence {
            match stream.get_raw_message(sequence).await {
                Ok(message) => all.push((message.subject.to_string(), message.payload.into())),
                // A bucket deletes the previous message of a key.
                Err(error) => assert_eq!(error.kind(), RawMessageErrorKind::NoMessageFound),
            }
        }
        all
    })
}

pub(super) fn plain(sealed: &[u8]) -> String {
    let (_, _, body): Sealed = postcard::from_bytes(sealed).unwrap();
    String::from_utf8_lossy(&zstd::decode_all(&body[..]).unwrap()).into()
}

/// An input under a fresh serial, signed with the key in an invitation, whose pass `change` may alter.
fn sign(invitation: &str, id: &str, word: &Value, change: fn(&mut Pass)) -> (String, Vec<u8>) {
    let (topic, serial) =
        (format!("nerve.inputs.{id}"), nerve::support::clock::now().millis() * 1000);
    let signed =
        sign_bytes(invitation, &topic, json!([serial, word]).to_string().as_bytes(), change);
    (topic + ".0", signed)
}

/// Compresses `message`, and signs it for `topic` with the key in `invitation`.
pub(super) fn sign_bytes(
    invitation: &str,
    topic: &str,
    message: &[u8],
    change: fn(&mut Pass),
) -> Vec<u8> {
    let bytes = Base64UrlUnpadded::decode_vec(invitation.split_once('.').unwrap().1).unwrap();
    let ((mut pass, seed), _): ((Pass, [u8; 32]), _) = postcard::take_from_bytes(&bytes).unwrap();
    let body = zstd::encode_all(message, 1).unwrap();
    let signed = [b"nerve message\0", topic.as_bytes(), b"\0", Digest::of(&body).bytes()].concat();
    change(&mut pass);
    let sealed: Sealed =
        (pass, SigningKey::from_bytes(&seed).sign(&signed).to_bytes().into(), body);
    postcard::to_vec(&sealed).unwrap()
}

#[test]
fn a_forged_or_replayed_assessment_moves_no_trust() {
    let mut cluster = Cluster::new();
    ["c1", "g1", "o1", "o2"].into_iter().for_each(|id| cluster.start(id));
    cluster.wait_for_cover("c1", 2);
    cluster.wait_for_gateways();
    cluster.drive("c1", "healthy");
    cluster.shops.set_price(140);
    cluster.drive("c1", "drifting");
    let is_vote = |(_, bytes): &(String, Vec<u8>)| plain(bytes).contains(r#""vote":"drifting""#);
    let votes = |cluster: &Cluster| {
        Vec::from_iter(stored(cluster, "NERVE_INPUTS").into_iter().filter(is_vote))
    };
    eventually("a vote from each", || {
        cluster.call("g1", "pricing");
        BTreeSet::from_iter(votes(&cluster).into_iter().map(|own| own.0)).len() == 2
    });
    // With no traffic the observers have nothing more to say.
    let settle = |cluster: &Cluster| {
        let cycle = || cluster.of("c1").status()["homeostasis"]["computed_at"].clone();
        for _ in 0..3 {
            let before = cycle();
            eventually("a cycle", || cycle() != before);
        }
        cluster.of("c1").agent("pricing")["trust_score"].as_f64().unwrap()
    };
    let (trust, real) = (settle(&cluster), votes(&cluster));
    let publish = |messages: Vec<(String, Vec<u8>)>| {
        RUNTIME.block_on(async {
            let jetstream = connect(&cluster).await;
            for (subject, bytes) in messages {
                jetstream.publish(subject, bytes.into()).await.unwrap().await.unwrap();
            }
        });
        settle(&cluster)
    };
    let word = |id: &str| {
        let (_, bytes) = real.iter().rfind(|(subject, _)| subject.contains(id)).unwrap();
        serde_json::from_str::<Value>(&plain(bytes)).unwrap()[1].clone()
    };
    let both = |invitation: &dyn Fn(&str) -> String, change| {
        Vec::from(["o1", "o2"].map(|id| sign(&invitation(id), id, &word(id), change)))
    };
    let outsider = Sandbox::with_config("");
    let attempts = [
        ("replayed", real.clone()),
        (
            "unsigned",
            ["o1", "o2"]
                .map(|id| (format!("nerve.inputs.{id}.0"), word(id).to_string().into()))
                .into(),
        ),
        (
            "of another cluster",
            both(&|id| outsider.run(&format!("cluster invite {id} --role observer")).ok(), |_| ()),
        ),
        (
            "from gateways",
            both(
                &|id| cluster.of("c1").run(&format!("cluster invite {id} --role gateway")).ok(),
                |_| (),
            ),
        ),
        (
            "under a changed pass",
            both(
                &|id| cluster.of("c1").run(&format!("cluster invite {id} --role gateway")).ok(),
                |pass| pass.1 = ProcessRole::Observer,
            ),
        ),
        ("from an observer with no seat", both(&|id| cluster.invite(&format!("{id}x")), |_| ())),
        (
            "one observer for both",
            vec![sign(
                &cluster.invite("o1"),
                "o1",
                &json!({"Assessed": [word("o1")["Assessed"][0], word("o2")["Assessed"][0]]}),
                |_| (),
            )],
        ),
    ];
    for (what, messages) in attempts {
        assert_eq!(publish(messages), trust, "{what}");
    }
    let metrics = send(cluster.of("c1").request(Method::GET, "/metrics")).bytes;
    assert!(
        String::from_utf8_lossy(&metrics)
            .contains(r#"nerve_rejected_messages_total{role="controller"} 8"#)
    );
    // With the keys of both, the same words do count.
    assert!(publish(both(&|id| cluster.invite(id), |_| ())) < trust);
}
