//! Passes TCP connections on, as a balancer or a proxy does, and loses them when told to.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

/// What a caller says before its bytes are passed on. The address that it names is ignored.
#[derive(Clone, Copy)]
pub enum Greeting {
    None,
    Connect,
    Socks5,
}

pub struct Relay {
    pub address: SocketAddr,
    /// Any change silences the open connections. While it is true, new ones are silent too.
    is_cut: watch::Sender<bool>,
    connections: Arc<AtomicUsize>,
    _task: JoinSet<()>,
}

impl Relay {
    pub async fn start(server: SocketAddr, greeting: Greeting) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut relay = Self {
            address: listener.local_addr().unwrap(),
            is_cut: watch::Sender::new(false),
            connections: Arc::default(),
            _task: JoinSet::new(),
        };
        let is_cut = relay.is_cut.clone();
        let connections = relay.connections.clone();
        relay._task.spawn(async move {
            let mut open = JoinSet::new();
            while let Ok((caller, _)) = listener.accept().await {
                connections.fetch_add(1, SeqCst);
                open.spawn(pass_on(caller, server, greeting, is_cut.subscribe()));
            }
        });
        relay
    }

    /// The open connections carry nothing more and are never reset, as when a NAT forgets them.
    pub fn forget_connections(&self) {
        self.is_cut.send_replace(false);
    }

    /// The same for new connections too, until the next `forget_connections`.
    pub fn cut(&self) {
        self.is_cut.send_replace(true);
    }

    pub fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }
}

async fn pass_on(
    mut caller: TcpStream,
    server: SocketAddr,
    greeting: Greeting,
    mut is_cut: watch::Receiver<bool>,
) -> std::io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    _ = (caller.set_nodelay(true), server.set_nodelay(true));
    if !*is_cut.borrow() {
        greet(&mut caller, greeting).await?;
        tokio::select! {
            ended = copy_bidirectional(&mut caller, &mut server) => return ended.map(drop),
            _ = is_cut.changed() => {}
        }
    }
    tokio::io::copy(&mut caller, &mut tokio::io::sink()).await.map(drop)
}

async fn greet(caller: &mut TcpStream, greeting: Greeting) -> std::io::Result<()> {
    match greeting {
        Greeting::None => Ok(()),
        Greeting::Connect => {
            let mut head = Vec::new();
            while !head.ends_with(b"\r\n\r\n") {
                head.push(caller.read_u8().await?);
            }
            caller.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await
        }
        // One method, which is no login, and then a request for an IPv4 address.
        Greeting::Socks5 => {
            caller.read_exact(&mut [0; 3]).await?;
            caller.write_all(&[5, 0]).await?;
            caller.read_exact(&mut [0; 10]).await?;
            caller.write_all(&[5, 0, 0, 1, 127, 0, 0, 1, 0, 0]).await
        }
    }
}
