//! Runs blocking work that waits on the network, on a bounded number of threads.

use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

/// The threads of one call, with the caller's.
const THREADS_PER_CALL: usize = 32;
/// The threads that all calls together may start, however many mosaics are being opened.
static SPARE_THREADS: Semaphore = Semaphore::const_new(THREADS_PER_CALL);

/// Maps `work` over `items`, in order. The calling thread works too, so a call proceeds even while
/// others hold all the spare threads.
pub(crate) fn map_concurrently<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::with_capacity(items.len())));
    let work_on_next = || {
        let index = next.fetch_add(1, Ordering::Relaxed);
        let result = items.get(index).map(&work);
        result.map(|result| results.lock().push((index, result))).is_some()
    };
    std::thread::scope(|scope| {
        let mut threads = 1;
        loop {
            let remaining = items.len().saturating_sub(next.load(Ordering::Relaxed));
            while threads < remaining.min(THREADS_PER_CALL)
                && let Ok(permit) = SPARE_THREADS.try_acquire()
            {
                let help = || {
                    while work_on_next() {}
                    drop(permit);
                };
                // Without the thread, the work only takes longer.
                std::thread::Builder::new().name("open".into()).spawn_scoped(scope, help).ok();
                threads += 1;
            }
            if !work_on_next() {
                break;
            }
        }
    });
    let mut results = results.into_inner();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
