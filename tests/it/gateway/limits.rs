//! Callers and agents that misbehave get a named refusal, and hold up nobody else.

use std::net::{TcpListener, TcpStream};

use super::*;

/// An agent that is given each connection once a request has come on it.
fn raw_agent(serve: fn(TcpStream) -> std::io::Result<()>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            std::thread::spawn(move || stream.read(&mut [0; 4096]).and_then(|_| serve(stream)));
        }
    });
    url
}

fn endless(mut stream: TcpStream, kind: &str, start: &str) -> std::io::Result<()> {
    write!(stream, "HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\n\r\n{start}")?;
    loop {
        stream.write_all(&[b'a'; 8192])?;
    }
}

#[test]
fn a_body_that_is_too_large_or_deep_is_refused_with_the_limit() {
    let agent = echo();
    let (sandbox, _node) = in_front_of(&agent.url, "gateway.max_body_bytes = 1048576");
    let (url, large) = (sandbox.url("pricing"), "a".repeat(1 << 20));
    let response = raw(
        &sandbox,
        "POST /agents/pricing",
        "Content-Length: 999999999999\r\nExpect: 100-continue\r\n",
    );
    assert!(
        response.starts_with("HTTP/1.1 413") && response.contains("limit of 1 MiB"),
        "{response}"
    );
    assert_eq!(send(message(&url, &large)).outcome(), "BODY_TOO_LARGE");
    let packed = client().post(&url).body(transparency::gzip(large.repeat(8).as_bytes()));
    assert_eq!(send(packed.header("content-encoding", "gzip")).outcome(), "BODY_TOO_LARGE");
    assert_eq!(send(client().post(&url).body("[".repeat(500_000))).outcome(), "BODY_TOO_DEEP");
    assert!(agent.seen().is_empty());
}

#[test]
fn dead_and_endless_agents_are_named_while_another_channel_flows() {
    let agents = [
        (raw_agent(|mut stream| stream.read_to_end(&mut Vec::new()).map(drop)), "UPSTREAM_TIMEOUT"),
        (raw_agent(|_| Ok(())), "UPSTREAM_BROKE_OFF"),
        (
            raw_agent(|stream| endless(stream, "application/json", "{\"result\":\"")),
            "REPLY_TOO_LARGE",
        ),
        (raw_agent(|stream| endless(stream, "text/event-stream", "data: ")), "REPLY_TOO_LARGE"),
        (Mock::start(|_| "[".repeat(9999).into_response()).url, "REPLY_TOO_DEEP"),
        (Mock::start(|_| "{\"result\": NaN}".into_response()).url, "UNREADABLE_MESSAGE"),
    ];
    let tables: String = agents
        .iter()
        .enumerate()
        .map(|(n, (url, _))| format!("[agents.bad{n}]\nurl = '{url}'\n"))
        .collect();
    let healthy = echo();
    let (sandbox, _node) = in_front_of(
        &healthy.url,
        &format!("gateway.max_body_bytes = 1048576\ngateway.reply_timeout = '5s'\n{tables}"),
    );
    std::thread::scope(|scope| {
        for (n, (_, code)) in agents.iter().enumerate() {
            let url = sandbox.url(&format!("bad{n}"));
            scope.spawn(move || {
                let answer = send(message(&url, "hello")).bytes;
                assert!(String::from_utf8_lossy(&answer).contains(code), "{n}: {answer:?}");
            });
        }
        assert_eq!(send(message(&sandbox.url("pricing"), "hello")).outcome(), "hello");
    });
    assert!(
        (0..agents.len()).all(|n| sandbox.channel(&format!("planner:bad{n}"))["failures"] == 1)
    );
}

#[test]
fn a_client_that_stalls_is_told_so_and_one_that_merely_idles_is_not() {
    let agent = echo();
    let (sandbox, _node) = in_front_of(&agent.url, "");
    let token = sandbox.run("agent token planner").ok();
    let head = format!("POST /as/{token}/agents/pricing HTTP/1.1\r\nHost: localhost\r\n");
    let open = |text: &str| {
        let mut stream = TcpStream::connect(&sandbox.gateway()["http://".len()..]).unwrap();
        stream.write_all(text.as_bytes()).unwrap();
        stream
    };
    // The second has begun its next head when its idle time runs out.
    let idle = ["", &head].map(|begun| {
        let mut stream = open(&format!("{head}\r\n"));
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        stream.write_all(begun.as_bytes()).unwrap();
        (stream, begun.len())
    });
    let stalled = [
        (open(""), "HEAD_INCOMPLETE"),
        (open(&head), "HEAD_INCOMPLETE"),
        (open(&format!("{head}Content-Length: 9\r\n\r\n{{")), "BODY_INCOMPLETE"),
    ];
    assert_eq!(send(message(&sandbox.url("pricing"), "hello")).outcome(), "hello");
    let rest = |mut stream: TcpStream| {
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        text
    };
    for (stream, code) in stalled {
        let answer = rest(stream);
        assert!(answer.starts_with("HTTP/1.1 408") && answer.contains(code), "{answer}");
    }
    for (mut stream, sent) in idle {
        write!(stream, "{}Connection: close\r\n\r\n", &head[sent..]).unwrap();
        let answer = rest(stream);
        assert!(answer.contains("HTTP/1.1 200"), "{answer}");
    }
}
