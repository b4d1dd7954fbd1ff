#[cfg(target_arch = "x86_64")]
use fearless_simd::{Level, Simd};

/// Runs `work` compiled for AVX2 where the CPU has it. `work` and what it calls must be inlined.
///
/// An array's `map` and a `for_each` with a long body often are not inlined, so hot loops are plain
/// `for`. Rust never fuses a multiply with an add, so the results are the same bits either way.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = Level::new().as_avx2() {
        return avx2.vectorize(work);
    }
    work()
}

/// Prefetches the cache line at `offset`, which need not lie within `bytes`.
#[inline(always)]
pub fn prefetch(bytes: &[u8], offset: usize) {
    let address = bytes.as_ptr().wrapping_add(offset);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, whatever its address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
