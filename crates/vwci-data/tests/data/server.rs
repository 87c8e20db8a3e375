//! A loopback HTTP server that gives a script of replies, one for each connection.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

pub enum Reply {
    /// The file, from the offset that was asked for.
    File,
    /// The whole file, whatever was asked for.
    IgnoreRange,
    /// Like `File`, but hangs up after this many bytes.
    Cut(usize),
    /// Like `Cut`, but keeps the connection open.
    Stall(usize),
    Redirect,
    Status(u16),
    /// A status line and headers, with no body.
    Head(String),
}

pub struct Server {
    pub url: String,
    offsets: Receiver<usize>,
}

impl Server {
    pub fn start(file: &[u8], script: Vec<Reply>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let file = file.to_vec();
        let (sender, offsets) = channel();
        std::thread::spawn(move || {
            let mut script = script.into_iter();
            let mut stalled = Vec::new();
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines
                    .take_while(|line| !line.is_empty())
                    .map(|line| line.to_lowercase())
                    .collect();
                let offset = head.iter().find_map(|line| {
                    line.strip_prefix("range: bytes=")?
                        .strip_suffix('-')?
                        .parse()
                        .ok()
                });
                let _ = sender.send(offset.unwrap_or(0));
                let reply = script.next().unwrap_or(Reply::Status(410));
                let _ = stream.write_all(&response(&reply, &file, offset));
                if let Reply::Stall(_) = reply {
                    stalled.push(stream);
                }
            }
        });
        Self { url, offsets }
    }

    /// The offset that each new request asked for.
    pub fn offsets(&self) -> Vec<usize> {
        self.offsets.try_iter().collect()
    }
}

fn response(reply: &Reply, file: &[u8], offset: Option<usize>) -> Vec<u8> {
    let (status, body) = match (reply, offset) {
        (Reply::Redirect, _) => ("302 Found\r\nLocation: /moved".to_owned(), &file[..0]),
        (Reply::Head(head), _) => (head.clone(), &file[..0]),
        (Reply::Status(code), _) => (format!("{code} Status"), &file[..0]),
        (Reply::IgnoreRange, _) | (_, None) => ("200 OK".to_owned(), file),
        (_, Some(from)) => (
            format!(
                "206 Partial\r\nContent-Range: bytes {from}-{}/{}",
                file.len() - 1,
                file.len()
            ),
            &file[from..],
        ),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    match *reply {
        Reply::Cut(bytes) | Reply::Stall(bytes) => [head.as_bytes(), &body[..bytes]].concat(),
        _ => [head.as_bytes(), body].concat(),
    }
}
