//! Keeps an import's thread from waiting for the disk, as it would once the import has written more than
//! the page cache holds of dirty pages.

use std::io::{self, BufWriter, Write};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, Builder};

/// Up to this many writes wait for the disk, each of up to this many bytes.
const QUEUED_WRITES: usize = 16;
const MAX_WRITE_BYTES: usize = 2 << 20;

/// Runs `produce`, while another thread passes what it writes on to `out`.
pub(super) fn write_behind(
    out: &mut (dyn Write + Send),
    produce: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let (sender, queue) = sync_channel::<Vec<u8>>(QUEUED_WRITES);
    thread::scope(|scope| {
        let writer = Builder::new().name("import-write".into()).spawn_scoped(scope, move || {
            queue.into_iter().try_for_each(|bytes| out.write_all(&bytes))?;
            out.flush()
        })?;
        let mut queued = BufWriter::new(Queue(sender));
        let produced = produce(&mut queued).and_then(|()| queued.flush());
        drop(queued);
        // The writer's error comes first, since it is why the queue broke.
        joined(writer.join()).and(produced)
    })
}

struct Queue(SyncSender<Vec<u8>>);

impl Write for Queue {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let part = &bytes[..bytes.len().min(MAX_WRITE_BYTES)];
        self.0.send(part.to_vec()).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The result of a thread that writes.
pub(super) fn joined<T>(outcome: thread::Result<io::Result<T>>) -> io::Result<T> {
    outcome.unwrap_or_else(|_| Err(io::Error::other("the thread that writes has failed")))
}

/// Closes unnamed files on another thread: freeing gigabytes of blocks takes seconds.
pub(crate) fn close_behind(files: impl Send + 'static) {
    // Without a thread they are closed here.
    Builder::new().name("import-close".into()).spawn(move || drop(files)).ok();
}
