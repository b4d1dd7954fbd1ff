//! Streams more bytes to the device than pinned memory holds.
//!
//! One core fills a pinned buffer at a fraction of the bus's speed, so many threads each fill one.
//! A full buffer is copied on a stream of its own, while the lane's stream runs the kernel of the one
//! before. A thread waits only if every buffer is still queued, so the device never waits for that.

use std::collections::VecDeque;
use std::sync::Arc;

use cudarc::driver::sys::{CUevent_flags as EventFlags, CUevent_wait_flags as WaitFlags};
use cudarc::driver::{result, sys};
use parking_lot::{Condvar, Mutex};
use rayon::prelude::*;

use super::{Batch, launch_on};
use crate::pinned::Pinned;
use crate::{Device, DevicePtr, GpuError, Kernel};

/// Pinned buffers that are used in turn, and the stream that copies them.
#[derive(Debug)]
pub struct StagingRing {
    stream: sys::CUstream,
    slot_len: usize,
    slot_count: usize,
    /// The buffers that no thread is filling, in the order in which they were sent.
    queue: Mutex<VecDeque<Buffer>>,
    returned: Condvar,
    device: Arc<Device>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for StagingRing {}
// SAFETY: as above.
unsafe impl Sync for StagingRing {}

#[derive(Debug)]
struct Buffer {
    index: usize,
    bytes: Pinned,
    copied: sys::CUevent,
    /// Follows the kernel that read the copy.
    consumed: sys::CUevent,
}

impl StagingRing {
    /// Pins `slot_count` buffers of `slot_len` bytes.
    pub fn new(device: &Arc<Device>, slot_count: usize, slot_len: usize) -> Result<Self, GpuError> {
        let event = || result::event::create(EventFlags::CU_EVENT_DISABLE_TIMING);
        let buffer = |index| -> Result<_, GpuError> {
            let bytes = Pinned::new(device, slot_len)?;
            Ok(Buffer { index, bytes, copied: event()?, consumed: event()? })
        };
        let queue = Mutex::new((0..slot_count).map(buffer).collect::<Result<_, _>>()?);
        device.bind()?;
        let (low_priority, _) = result::stream::get_priority_range()?;
        let kind = result::stream::StreamKind::NonBlocking;
        let stream = result::stream::create_with_priority(kind, low_priority)?;
        let (returned, device) = (Condvar::new(), Arc::clone(device));
        Ok(Self { stream, slot_len, slot_count, queue, returned, device })
    }

    /// The bytes in one buffer.
    pub fn slot_len(&self) -> usize {
        self.slot_len
    }

    /// The number of buffers.
    pub fn slot_count(&self) -> usize {
        self.slot_count
    }
}

impl Drop for StagingRing {
    fn drop(&mut self) {
        if self.device.bind().is_err() {
            return;
        }
        // SAFETY: all were created in `new`, and a batch waits for its work before it ends.
        unsafe {
            for buffer in self.queue.get_mut() {
                result::event::destroy(buffer.copied).ok();
                result::event::destroy(buffer.consumed).ok();
            }
            result::stream::destroy(self.stream).ok();
        }
    }
}

/// Lets any number of threads add uploads and kernels to a batch.
#[derive(Debug)]
pub struct Feed<'a> {
    ring: &'a StagingRing,
    /// The lane's stream. The lock keeps each buffer's calls together.
    stream: Mutex<sys::CUstream>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Sync for Feed<'_> {}

impl Batch<'_> {
    /// Starts streaming, after [`Self::transfer`]. Later kernels see all that was sent. A copy does
    /// not wait for earlier kernels, so they must not touch its destination.
    pub fn feed<'a>(&'a mut self, ring: &'a StagingRing) -> Feed<'a> {
        self.running = true;
        Feed { ring, stream: Mutex::new(self.lane.stream) }
    }
}

impl Feed<'_> {
    /// The bytes in one buffer.
    pub fn slot_len(&self) -> usize {
        self.ring.slot_len
    }

    /// The next buffer, once its last kernel has run. Its holder must not wait for other threads.
    pub fn slot(&self) -> Result<Slot<'_>, GpuError> {
        let ring = self.ring;
        ring.device.bind()?;
        let mut queue = ring.queue.lock();
        let buffer = loop {
            match queue.pop_front() {
                Some(buffer) => break buffer,
                None => ring.returned.wait(&mut queue),
            }
        };
        drop(queue);
        let (consumed, slot) = (buffer.consumed, Slot { feed: self, buffer: Some(buffer) });
        // SAFETY: the ring owns the event.
        unsafe { ring.device.poll(consumed, true) }.map(|()| slot)
    }

    /// Uploads each slice to its address, on the threads of the current pool.
    ///
    /// # Safety
    /// Each address must have room for its slice until the batch ends.
    pub unsafe fn upload(&self, lists: &[(DevicePtr, &[u8])]) -> Result<(), GpuError> {
        let step = self.slot_len();
        let pieces = lists.iter().flat_map(|&(to, bytes)| {
            bytes.chunks(step).enumerate().map(move |(index, piece)| (to + index * step, piece))
        });
        pieces.collect::<Vec<_>>().into_par_iter().try_for_each(|(to, piece)| {
            let mut slot = self.slot()?;
            slot.bytes_mut()[..piece.len()].copy_from_slice(piece);
            // SAFETY: the caller's promise.
            unsafe { slot.send(piece.len(), to, None) }
        })
    }
}

/// A pinned buffer that one thread is filling.
#[derive(Debug)]
pub struct Slot<'a> {
    feed: &'a Feed<'a>,
    buffer: Option<Buffer>,
}

impl Slot<'_> {
    /// The buffer's number in its ring. Device memory that only this buffer is sent to is free again.
    pub fn index(&self) -> usize {
        self.buffer.as_ref().map_or(0, |buffer| buffer.index)
    }

    /// The buffer, which is aligned for any number.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.buffer.as_mut().map_or(&mut [], |buffer| &mut buffer.bytes)
    }

    /// Queues a copy of the first `len` bytes, and then a kernel with its thread blocks and arguments.
    ///
    /// # Safety
    /// `to` must have room for the bytes until the batch ends. The kernel is as for [`Batch::launch`].
    pub unsafe fn send(
        self,
        len: usize,
        to: DevicePtr,
        kernel: Option<(&Kernel, usize, &[u64])>,
    ) -> Result<(), GpuError> {
        let Some(buffer) = self.buffer.as_ref().filter(|_| len > 0) else { return Ok(()) };
        let (ring, stream) = (self.feed.ring, self.feed.stream.lock());
        ring.device.counters.uploads.record(len);
        // SAFETY: the caller's promise, and the buffer is not written until `consumed` has passed.
        unsafe {
            result::memcpy_htod_async(to.0, &buffer.bytes[..len], ring.stream)?;
            result::event::record(buffer.copied, ring.stream)?;
            result::stream::wait_event(*stream, buffer.copied, WaitFlags::CU_EVENT_WAIT_DEFAULT)?;
            if let Some((kernel, blocks, arguments)) = kernel {
                launch_on(*stream, kernel, (blocks, 1), arguments)?;
            }
            Ok(result::event::record(buffer.consumed, *stream)?)
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.feed.ring.queue.lock().extend(self.buffer.take());
        self.feed.ring.returned.notify_one();
    }
}
