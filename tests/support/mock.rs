//! A server that answers with scripted bytes, and keeps the requests that it got.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

#[derive(Clone)]
pub struct Request {
    /// The number of the connection, in the order of arrival.
    pub connection: usize,
    pub head: String,
    pub body: Value,
}

/// One step of a scripted reply.
pub enum Action {
    Write(String),
    /// Waits so many milliseconds.
    Wait(u64),
    Close,
    /// From now on, passes bytes to and from this port.
    Tunnel(u16),
}

/// Adds a header to a reply.
pub fn with_header(header: &str, mut actions: Vec<Action>) -> Vec<Action> {
    if let Action::Write(head) = &mut actions[0] {
        *head = head.replacen("\r\n", &format!("\r\n{header}\r\n"), 1);
    }
    actions
}

/// A script that lists the model `m`, and leaves all other requests to `script`.
pub fn with_model_list(
    script: impl Fn(&Request) -> Vec<Action> + Send + Sync,
) -> impl Fn(&Request) -> Vec<Action> + Send + Sync {
    move |request| match request.head.starts_with("GET ") {
        true => json_reply(200, &json!({"data": [{"id": "m"}]})),
        false => script(request),
    }
}

/// A certificate for `localhost` that is its own authority, as `openssl req -x509` makes them.
pub fn certificate() -> (rcgen::Certificate, rcgen::KeyPair) {
    let (mut params, key) =
        (rcgen::CertificateParams::new(["localhost".into()]).unwrap(), rcgen::KeyPair::generate().unwrap());
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    (params.self_signed(&key).unwrap(), key)
}

/// A reply with a JSON body.
pub fn json_reply(status: u16, body: &Value) -> Vec<Action> {
    let body = body.to_string();
    vec![Action::Write(format!("HTTP/1.1 {status} -\r\ncontent-length: {}\r\n\r\n{body}", body.len()))]
}

fn chunk(text: &str) -> Action {
    Action::Write(format!("{:x}\r\n{text}\r\n", text.len()))
}

/// The start of a stream, with a token after each of `waits`, in milliseconds. The stream has no end.
pub fn tokens(waits: &[u64]) -> Vec<Action> {
    let head = "HTTP/1.1 200 OK\r\nkeep-alive: timeout=5\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
    let token = format!("data: {}\n\n", json!({"choices": [{"delta": {"content": " a"}}]}));
    [Action::Write(head.into())]
        .into_iter()
        .chain(waits.iter().flat_map(|&wait| [Action::Wait(wait), chunk(&token)]))
        .collect()
}

/// A complete stream, with a token after each of `waits`, in milliseconds.
pub fn stream(waits: &[u64]) -> Vec<Action> {
    followed_by(tokens(waits), [chunk("data: [DONE]\n\n"), chunk("")])
}

/// A complete stream of `text`, one word at a time, with `wait` milliseconds before each. `end` is the last event.
pub fn stream_of(text: &str, wait: u64, end: &Value) -> Vec<Action> {
    let event = |event: &Value| chunk(&format!("data: {event}\n\n"));
    let word = |word: &str| [Action::Wait(wait), event(&json!({"choices": [{"delta": {"content": word}}]}))];
    let words = text.split_inclusive(' ').flat_map(word);
    followed_by(tokens(&[]), words.chain([event(end), chunk("data: [DONE]\n\n"), chunk("")]))
}

pub fn followed_by(actions: Vec<Action>, more: impl IntoIterator<Item = Action>) -> Vec<Action> {
    actions.into_iter().chain(more).collect()
}

pub struct Mock {
    pub port: u16,
    requests: Arc<Mutex<Vec<Request>>>,
}

type Script = dyn Fn(&Request) -> Vec<Action> + Send + Sync;

fn is_scrape(request: &Request) -> bool {
    request.head.starts_with("GET ") && request.head.lines().next().unwrap().contains("/metrics")
}

fn without_metrics(script: impl Fn(&Request) -> Vec<Action> + Send + Sync + 'static) -> Arc<Script> {
    Arc::new(move |request| if is_scrape(request) { json_reply(404, &json!({})) } else { script(request) })
}

impl Mock {
    pub fn start(script: impl Fn(&Request) -> Vec<Action> + Send + Sync + 'static) -> Self {
        Self::start_at("127.0.0.1:0", script)
    }

    pub fn start_at(address: &str, script: impl Fn(&Request) -> Vec<Action> + Send + Sync + 'static) -> Self {
        Self::listen(address, None, without_metrics(script))
    }

    /// A mock whose script also gets the requests for metrics. Other mocks answer those with a 404.
    pub fn start_with_metrics(script: impl Fn(&Request) -> Vec<Action> + Send + Sync + 'static) -> Self {
        Self::listen("127.0.0.1:0", None, Arc::new(script))
    }

    /// Serves HTTPS as `localhost`, and returns the certificate.
    pub fn start_secure(script: impl Fn(&Request) -> Vec<Action> + Send + Sync + 'static) -> (Self, String) {
        let (certificate, key) = certificate();
        #[allow(deprecated, reason = "it takes the provider that the binary uses")]
        let config = rustls::ServerConfig::builder()
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap());
        (
            Self::listen("127.0.0.1:0", Some(Arc::new(config.unwrap())), without_metrics(script)),
            certificate.pem(),
        )
    }

    fn listen(address: &str, tls: Option<Arc<rustls::ServerConfig>>, script: Arc<Script>) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let mock = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let requests = mock.requests.clone();
        thread::spawn(move || {
            for (connection, socket) in listener.incoming().flatten().enumerate() {
                let (tls, script, requests) = (tls.clone(), script.clone(), requests.clone());
                socket.set_nodelay(true).unwrap();
                thread::spawn(move || match tls {
                    None => match serve(&socket, connection, &*script, &requests) {
                        Ok(Some(port)) => tunnel(socket, port),
                        ended => ended.map(drop),
                    },
                    Some(config) => {
                        let secured =
                            rustls::StreamOwned::new(rustls::ServerConnection::new(config).unwrap(), socket);
                        serve(secured, connection, &*script, &requests).map(drop)
                    }
                });
            }
        });
        mock
    }

    pub fn url(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// The POST requests, which are the load and the probe's trials.
    pub fn posts(&self) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.head.starts_with("POST ")).collect()
    }

    /// All requests except those for metrics.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().iter().filter(|request| !is_scrape(request)).cloned().collect()
    }

    pub fn scrapes(&self) -> Vec<Request> {
        self.requests.lock().unwrap().iter().filter(|request| is_scrape(request)).cloned().collect()
    }
}

fn tunnel(client: TcpStream, port: u16) -> io::Result<()> {
    let server = TcpStream::connect(("127.0.0.1", port))?;
    let (mut from, mut to) = (server.try_clone()?, client.try_clone()?);
    thread::spawn(move || io::copy(&mut from, &mut to));
    io::copy(&mut &client, &mut &server).map(drop)
}

/// Serves one connection, and returns the port that the connection is to be tunnelled to, if any.
fn serve(
    socket: impl Read + Write,
    connection: usize,
    script: &Script,
    requests: &Mutex<Vec<Request>>,
) -> io::Result<Option<u16>> {
    let mut socket = BufReader::new(socket);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if socket.read_line(&mut head)? == 0 {
                return Ok(None);
            }
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        socket.read_exact(&mut body)?;
        let request = Request { connection, head, body: serde_json::from_slice(&body).unwrap_or_default() };
        requests.lock().unwrap().push(request.clone());
        for action in script(&request) {
            match action {
                Action::Write(text) => socket.get_mut().write_all(text.as_bytes())?,
                Action::Wait(millis) => thread::sleep(Duration::from_millis(millis)),
                Action::Close => return Ok(None),
                Action::Tunnel(port) => return Ok(Some(port)),
            }
        }
    }
}
