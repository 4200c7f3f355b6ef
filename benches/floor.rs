//! The least CPU that any client can use. It keeps streams going and reads their bytes, but parses and keeps nothing.

use std::io::{self, Read, Write};
use std::net::SocketAddr;

use clap::Parser;
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};

const END_OF_BODY: &[u8] = b"0\r\n\r\n";

#[derive(Parser)]
struct Flags {
    address: SocketAddr,
    streams: usize,
    requests: usize,
    tokens: u32,
}

fn main() -> io::Result<()> {
    let Flags { address, streams, requests, tokens } = Flags::parse();
    let body = format!(r#"{{"stream":true,"max_tokens":{tokens}}}"#);
    let request =
        format!("POST /v1/chat/completions HTTP/1.1\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    let (mut poll, mut sockets) = (Poll::new()?, Vec::new());
    for nth in 0..streams.min(requests) {
        let mut socket = std::net::TcpStream::connect(address)?;
        socket.write_all(request.as_bytes())?;
        let mut socket = TcpStream::from_std(socket);
        poll.registry().register(&mut socket, Token(nth), Interest::READABLE)?;
        sockets.push(socket);
    }
    let (mut events, mut bytes, mut ended) = (Events::with_capacity(1024), vec![0; 1 << 20], 0);
    while ended < requests {
        poll.poll(&mut events, None)?;
        for event in &events {
            let mut socket = &sockets[event.token().0];
            let length = socket.read(&mut bytes)?;
            if length == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            } else if bytes[..length].ends_with(END_OF_BODY) {
                ended += 1;
                if ended + sockets.len() <= requests {
                    socket.write_all(request.as_bytes())?;
                }
            }
        }
    }
    Ok(())
}
