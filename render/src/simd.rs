use fearless_simd::{Level, Simd};

/// Runs `work` compiled for AVX2 where the CPU has it. `work` and what it calls must be inlined.
///
/// Rust never fuses a multiply with an add, so the results are the same bits either way.
#[inline(always)]
pub(crate) fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = Level::new().as_avx2() {
        return avx2.vectorize(work);
    }
    work()
}
