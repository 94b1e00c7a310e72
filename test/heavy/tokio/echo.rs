// echo PORT: sends each client's bytes back. Tokio's edge-triggered loop takes a short count for
// a drained socket.
use tokio::net::TcpListener;

fn main() -> std::io::Result<()> {
    let port = std::env::args().nth(1).expect("usage: echo PORT");
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(3).enable_io().build()?.block_on(async {
        let listener = TcpListener::bind(format!("127.0.0.1:{port}")).await?;
        loop {
            let (mut client, _) = listener.accept().await?;
            tokio::spawn(async move {
                let (mut from, mut to) = client.split();
                tokio::io::copy(&mut from, &mut to).await.expect("echo");
            });
        }
    })
}
