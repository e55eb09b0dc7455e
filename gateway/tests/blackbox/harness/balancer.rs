//! Stands in for a Service: each new connection goes to the next replica that is ready.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use super::{Client, Usher};

pub struct Balancer {
    pub port: u16,
    backends: Arc<Mutex<Vec<(SocketAddr, Client)>>>,
    _task: JoinSet<()>,
}

impl Balancer {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let backends = Arc::<Mutex<Vec<_>>>::default();
        let mut task = JoinSet::new();
        let shared = backends.clone();
        task.spawn(async move {
            for turn in 0.. {
                let (caller, _) = listener.accept().await.unwrap();
                tokio::spawn(forward(caller, shared.lock().clone(), turn));
            }
        });
        Self { port, backends, _task: task }
    }

    pub fn send_to<'a>(&self, replicas: impl IntoIterator<Item = &'a Usher>) {
        *self.backends.lock() =
            replicas.into_iter().map(|replica| (replica.address, replica.admin.clone())).collect();
    }
}

async fn forward(mut caller: TcpStream, backends: Vec<(SocketAddr, Client)>, turn: usize) {
    for (address, admin) in
        backends.iter().cycle().skip(turn % backends.len().max(1)).take(backends.len())
    {
        let ready = tokio::time::timeout(Duration::from_secs(5), admin.get("/readyz")).await;
        if matches!(ready, Ok(Ok(reply)) if reply.status == 200)
            && let Ok(mut backend) = TcpStream::connect(address).await
        {
            _ = (caller.set_nodelay(true), backend.set_nodelay(true));
            _ = tokio::io::copy_bidirectional(&mut caller, &mut backend).await;
            return;
        }
    }
}
