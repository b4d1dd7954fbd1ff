//! The threads that wait on the network.

use std::pin::pin;
use std::sync::{LazyLock, mpsc};

use futures_util::future::{Either, select};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::Semaphore;

use crate::RemoteError;

/// These threads only decrypt and copy; more would take cores from rendering.
const MAX_THREADS: usize = 8;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    // This fails only if a provider is installed already.
    crypto_provider().install_default().ok();
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(threads).thread_name("remote").enable_all();
    builder.build().expect("the system allows a few threads")
});

/// The cryptography of every TLS client.
#[expect(
    deprecated,
    reason = "the other provider, aws-lc, is a second and large C library to build"
)]
pub fn crypto_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Has no permits, so acquiring one waits until [`interrupt`] closes it.
static INTERRUPTION: Semaphore = Semaphore::const_new(0);

/// Fails all requests, now and from now on, so that a command which is blocked on one can end.
pub fn interrupt() {
    INTERRUPTION.close();
}

/// Awaits `work`, unless [`interrupt`] is called first.
pub(crate) async fn interruptible<T>(
    work: impl Future<Output = Result<T, RemoteError>>,
) -> Result<T, RemoteError> {
    match select(pin!(INTERRUPTION.acquire()), Box::pin(work)).await {
        Either::Left(_) => Err(RemoteError::Connection("it was interrupted".into())),
        Either::Right((outcome, _)) => outcome,
    }
}

/// Starts the threads, and the cryptography that TLS clients need.
pub(crate) fn start() {
    LazyLock::force(&RUNTIME);
}

/// Starts a detached task.
pub fn spawn(work: impl Future<Output = ()> + Send + 'static) {
    RUNTIME.spawn(work);
}

/// Starts detached work that blocks, on a thread of its own.
pub fn spawn_blocking(work: impl FnOnce() + Send + 'static) {
    RUNTIME.spawn_blocking(work);
}

/// Waits for a future. Unlike tokio's own, this also works on another runtime's thread.
///
/// # Panics
/// If the future does.
pub fn block_on<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    let (sender, outcome) = mpsc::sync_channel(1);
    spawn(async move { drop(sender.send(work.await)) });
    outcome.recv().expect("remote work does not panic")
}

/// Awaits a future that runs on this crate's threads, where its connections outlive the caller's runtime.
pub(crate) async fn run<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> T {
    RUNTIME.spawn(work).await.expect("remote work does not panic")
}
