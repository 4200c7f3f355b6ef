//! `loadline ui`, and bare HTTP requests to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use super::{Process, TestDir};

/// A plan that runs until a test stops it.
pub const LONG_PLAN: &str = "target.url = 'sim'\nload = { concurrency = 2, duration = '3m' }";

pub struct Ui {
    pub process: Process,
    /// The link that gives control.
    pub link: String,
    /// The link that only allows viewing.
    pub view_link: String,
    pub port: u16,
}

pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }
}

pub fn bearer(link: &str) -> String {
    format!("Authorization: Bearer {}", token(link))
}

pub fn token(link: &str) -> &str {
    link.split_once("#token=").unwrap().1
}

impl Ui {
    pub fn start(dir: &TestDir) -> Self {
        Self::spawn(&mut dir.command("ui --no-open --port 0"))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let mut process = Process(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let mut lines = BufReader::new(process.0.stdout.take().unwrap()).lines().map(Result::unwrap);
        let (link, second) = (lines.next().unwrap(), lines.next().unwrap());
        let port = url::Url::parse(&link).unwrap().port().unwrap();
        Self { process, link, view_link: second.strip_prefix("View only: ").unwrap().into(), port }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// Sends a request such as `GET /`, and returns the connection. The `Host` is loopback unless `headers` has one.
    pub fn open(&self, line: &str, headers: &[&str], body: &str) -> BufReader<TcpStream> {
        let mut head = format!(
            "{line} HTTP/1.1\r\nContent-Type: application/json\r\nContent-Length: {}\r\n",
            body.len()
        );
        for default in [format!("Host: 127.0.0.1:{}", self.port), "Connection: close".into()] {
            if !headers.iter().any(|header| header.starts_with(default.split(' ').next().unwrap())) {
                head += &format!("{default}\r\n");
            }
        }
        head.extend(headers.iter().map(|header| format!("{header}\r\n")));
        let mut socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        // A refusal may come before the body has been taken.
        let _ = socket.write_all(format!("{head}\r\n{body}").as_bytes());
        BufReader::new(socket)
    }

    pub fn send(&self, line: &str, headers: &[&str], body: &str) -> Reply {
        let mut socket = self.open(line, headers, body);
        let mut reply = read_head(&mut socket);
        let mut bytes = Vec::new();
        if reply.status != 101 {
            let _ = socket.read_to_end(&mut bytes);
        }
        reply.body = String::from_utf8_lossy(&bytes).into();
        reply
    }

    /// Sends a request with the token that gives control.
    pub fn request(&self, line: &str) -> Reply {
        self.send(line, &[&bearer(&self.link)], "")
    }

    pub fn post(&self, path: &str, plan: &str, key: Value) -> Reply {
        self.send(
            &format!("POST {path}"),
            &[&bearer(&self.link)],
            &json!({"plan": plan, "key": key}).to_string(),
        )
    }

    pub fn state_of(&self, name: &str) -> Value {
        let runs = self.request("GET /api/runs").json();
        runs.as_array()
            .unwrap()
            .iter()
            .find(|run| run["name"] == name)
            .map_or(Value::Null, |run| run["state"].clone())
    }

    /// Opens a run's WebSocket as a browser does.
    pub fn socket(&self, name: &str, token: &str, more: &[&str]) -> (u16, BufReader<TcpStream>) {
        let upgrade = [
            "Connection: Upgrade",
            "Upgrade: websocket",
            "Sec-WebSocket-Version: 13",
            "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==",
        ];
        let mut socket = self.open(&format!("GET /ws/{name}?{token}"), &[&upgrade, more].concat(), "");
        (read_head(&mut socket).status, socket)
    }
}

fn read_head(socket: &mut impl BufRead) -> Reply {
    let head =
        socket.lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    Reply { status: head[9..12].parse().unwrap(), head, body: String::new() }
}

/// The next text message of a WebSocket, or `None` once it is closed.
pub fn next_message(socket: &mut impl Read) -> Option<Value> {
    let mut take = |length: usize| {
        let mut bytes = vec![0; length];
        socket.read_exact(&mut bytes).ok().map(|()| bytes)
    };
    let head = take(2)?;
    let length = match head[1] {
        short @ ..126 => vec![short],
        126 => take(2)?,
        _ => take(8)?,
    };
    serde_json::from_slice(&take(length.iter().fold(0, |all, &byte| all << 8 | usize::from(byte)))?).ok()
}
