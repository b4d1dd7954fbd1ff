//! The inverse wavelet and colour transforms (T.800, annexes F and G): exact on integers for the
//! 5/3 wavelet, and on floats for the 9/7.

use crate::jp2::rect::Rect;

/// Which coefficients a lifting step changes. The value is the parity of their positions.
#[derive(Clone, Copy)]
pub(super) enum Half {
    Low = 0,
    High = 1,
}

/// Coefficients along one direction, on which lifting steps run.
pub(super) trait Signal<T> {
    /// Replaces each coefficient of a half, given the two beside it. The ends are mirrored.
    fn lift(&mut self, half: Half, step: impl Fn(T, T, T) -> T);
}

/// The arithmetic of one wavelet.
pub(super) trait Coefficient: Copy + Default {
    /// From twice the quantized value, and the subband's step size.
    fn dequantized(doubled: i32, step: f32) -> Self;
    fn synthesize(signal: &mut impl Signal<Self>);
    /// The sample of a signal that consists of one high-pass coefficient.
    fn halved(self) -> Self;
    fn to_rgb(luma: Self, blue: Self, red: Self) -> [Self; 3];
    fn rounded(self) -> i32;
}

// Sums wrap, since a damaged file may hold any coefficients.
impl Coefficient for i32 {
    #[inline(always)]
    fn dequantized(doubled: i32, _: f32) -> Self {
        doubled / 2
    }

    fn synthesize(signal: &mut impl Signal<Self>) {
        signal
            .lift(Half::Low, |own, a, b| own.wrapping_sub(a.wrapping_add(b).wrapping_add(2) >> 2));
        signal.lift(Half::High, |own, a, b| own.wrapping_add(a.wrapping_add(b) >> 1));
    }

    fn halved(self) -> Self {
        self / 2
    }

    #[inline(always)]
    fn to_rgb(luma: Self, blue: Self, red: Self) -> [Self; 3] {
        let green = luma.wrapping_sub(blue.wrapping_add(red) >> 2);
        [red.wrapping_add(green), green, blue.wrapping_add(green)]
    }

    #[inline(always)]
    fn rounded(self) -> i32 {
        self
    }
}

impl Coefficient for f32 {
    #[inline(always)]
    fn dequantized(doubled: i32, step: f32) -> Self {
        doubled as f32 * (0.5 * step)
    }

    fn synthesize(signal: &mut impl Signal<Self>) {
        const GAIN: f32 = 1.230_174_1;
        signal.lift(Half::High, |own, _, _| own * (1.0 / GAIN));
        signal.lift(Half::Low, |own, a, b| own * GAIN - 0.443_506_87 * (a + b));
        signal.lift(Half::High, |own, a, b| own - 0.882_911_1 * (a + b));
        signal.lift(Half::Low, |own, a, b| own + 0.052_980_117 * (a + b));
        signal.lift(Half::High, |own, a, b| own + 1.586_134_3 * (a + b));
    }

    fn halved(self) -> Self {
        self / 2.0
    }

    #[inline(always)]
    fn to_rgb(luma: Self, blue: Self, red: Self) -> [Self; 3] {
        [luma + 1.402 * red, luma - 0.344_13 * blue - 0.714_14 * red, luma + 1.772 * blue]
    }

    /// Rounds to even by adding a number that leaves no room for a fraction: `round_ties_even`
    /// is a call on x86-64.
    #[inline(always)]
    fn rounded(self) -> i32 {
        let large = 8_388_608_f32.copysign(self);
        (if self.abs() < large.abs() { self + large - large } else { self }) as i32
    }
}

/// A rectangle of samples or coefficients, row by row.
pub(super) struct Plane<T> {
    pub(super) bounds: Rect,
    pub(super) values: Vec<T>,
}

impl<T: Coefficient> Plane<T> {
    pub(super) fn zeroed(bounds: Rect) -> Self {
        Self { bounds, values: vec![T::default(); bounds.area()] }
    }

    /// Row `y`, from column `x` on.
    pub(super) fn row(&self, x: u64, y: u64) -> &[T] {
        let width = self.bounds.width();
        &self.values[(y - self.bounds.y0) as usize * width..][(x - self.bounds.x0) as usize..width]
    }

    /// Where a subband's coefficients go before [`Self::synthesize`], from column `x` of its row `y`.
    /// Rows of the subbands alternate, and each has the low-pass columns before the high-pass ones.
    pub(super) fn subband_row(&mut self, orientation: u8, x: u64, y: u64) -> &mut [T] {
        let (bounds, subband) = (self.bounds, self.bounds.subband(orientation));
        let row = (2 * y + u64::from(orientation >> 1) - bounds.y0) as usize;
        let first = if orientation & 1 == 0 { 0 } else { bounds.subband(0).width() };
        &mut self.values[row * bounds.width() + first..][(x - subband.x0) as usize..subband.width()]
    }

    /// Turns four subbands into samples. Those near an edge that is not the tile's are not valid.
    pub(super) fn synthesize(&mut self) {
        let (bounds, width) = (self.bounds, self.bounds.width());
        if bounds.is_empty() {
            return;
        }
        let [x_parity, y_parity] = [bounds.x0, bounds.y0].map(|start| start as usize & 1);
        if width > 1 {
            let mut copy = vec![T::default(); width];
            for row in self.values.chunks_exact_mut(width) {
                copy.copy_from_slice(row);
                let (low, high) = copy.split_at_mut(bounds.subband(0).width());
                let (first, second) = if x_parity == 0 { (low, high) } else { (high, low) };
                T::synthesize(&mut Row { first, second, parity: x_parity });
                let (pairs, last) = row.as_chunks_mut::<2>();
                for (pair, (&a, &b)) in pairs.iter_mut().zip(first.iter().zip(&*second)) {
                    *pair = [a, b];
                }
                last.copy_from_slice(&first[second.len()..]);
            }
        } else if x_parity == 1 {
            self.values.iter_mut().for_each(|value| *value = value.halved());
        }
        if bounds.height() > 1 {
            T::synthesize(&mut Columns { values: &mut self.values, width, parity: y_parity });
        } else if y_parity == 1 {
            self.values.iter_mut().for_each(|value| *value = value.halved());
        }
    }

    /// Keeps only a part of the plane.
    pub(super) fn crop(mut self, part: Rect) -> Self {
        if part.is_empty() {
            return Self::zeroed(Rect::default());
        } else if part != self.bounds {
            let (left, top) =
                ((part.x0 - self.bounds.x0) as usize, (part.y0 - self.bounds.y0) as usize);
            for row in 0..part.height() {
                let start = (top + row) * self.bounds.width() + left;
                self.values.copy_within(start..start + part.width(), row * part.width());
            }
            self.values.truncate(part.area());
        }
        Self { bounds: part, values: self.values }
    }
}

/// One row, as the coefficients at its first, third and further positions, and those between them.
struct Row<'a, T> {
    first: &'a mut [T],
    second: &'a mut [T],
    /// The parity of the first position.
    parity: usize,
}

impl<T: Copy> Signal<T> for Row<'_, T> {
    #[inline(always)]
    fn lift(&mut self, half: Half, step: impl Fn(T, T, T) -> T) {
        let (own, other) = if half as usize == self.parity {
            self.first[0] = step(self.first[0], self.second[0], self.second[0]);
            (&mut self.first[1..], &*self.second)
        } else {
            (&mut *self.second, &*self.first)
        };
        for (own, (&a, &b)) in own.iter_mut().zip(other.iter().zip(&other[1..])) {
            *own = step(*own, a, b);
        }
        let last = other.len() - 1;
        if let Some(own) = own.get_mut(last) {
            *own = step(*own, other[last], other[last]);
        }
    }
}

/// All columns of a plane at once, so that each step runs along whole rows.
struct Columns<'a, T> {
    values: &'a mut [T],
    width: usize,
    /// The parity of the first row.
    parity: usize,
}

impl<T: Copy> Signal<T> for Columns<'_, T> {
    #[inline(always)]
    fn lift(&mut self, half: Half, step: impl Fn(T, T, T) -> T) {
        let width = self.width;
        for row in (half as usize ^ self.parity..self.values.len() / width).step_by(2) {
            let (before, rest) = self.values.split_at_mut(row * width);
            let (own, after) = rest.split_at_mut(width);
            let above = if row == 0 { &*after } else { &before[(row - 1) * width..] };
            let below = if after.is_empty() { above } else { &*after };
            for (own, (&a, &b)) in own.iter_mut().zip(above.iter().zip(below)) {
                *own = step(*own, a, b);
            }
        }
    }
}
