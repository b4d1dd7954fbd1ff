//! Hashes that identify styles, tiles and derived data.
//!
//! A key is made of fields that are named one by one, so renaming a type never changes an `ETag`.

/// Builds a hash field by field.
#[derive(Debug)]
pub struct CacheKey(blake3::Hasher);

impl CacheKey {
    /// A key for something that is derived from the content with the hash `base`.
    ///
    /// Datum grids move whatever is reprojected, so every key holds those that are in use.
    pub fn new(base: &blake3::Hash) -> Self {
        let mut key = Self(blake3::Hasher::new_keyed(base.as_bytes()));
        if let Some(grids) = tilery_decode::shift_grids_identity() {
            key.field(grids);
        }
        key
    }

    /// A key for a style of `content`. It includes Tilery's version, since another may render differently.
    pub fn for_style(content: &blake3::Hash) -> Self {
        let mut key = Self::new(content);
        key.field(env!("CARGO_PKG_VERSION"));
        key
    }

    /// Appends a field.
    pub fn field(&mut self, field: impl KeyField) -> &mut Self {
        field.write(self);
        self
    }

    /// Appends bytes with their length, so that neighbouring fields cannot run together.
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.update(&(bytes.len() as u64).to_le_bytes()).update(bytes);
        self
    }

    /// The hash of the fields so far.
    pub fn finish(&self) -> blake3::Hash {
        self.0.finalize()
    }
}

/// A value that can be part of a [`CacheKey`].
pub trait KeyField {
    /// Appends everything that tells the value from others of its type.
    fn write(&self, key: &mut CacheKey);
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl KeyField for $number {
            fn write(&self, key: &mut CacheKey) {
                key.0.update(&self.to_le_bytes());
            }
        }
    )*};
}
numbers!(u8, u32, u64, f32, f64);

impl KeyField for bool {
    fn write(&self, key: &mut CacheKey) {
        key.field(u8::from(*self));
    }
}

impl KeyField for str {
    fn write(&self, key: &mut CacheKey) {
        key.bytes(self.as_bytes());
    }
}

impl KeyField for blake3::Hash {
    fn write(&self, key: &mut CacheKey) {
        key.0.update(self.as_bytes());
    }
}

impl<T: KeyField + ?Sized> KeyField for &T {
    fn write(&self, key: &mut CacheKey) {
        T::write(self, key);
    }
}

impl<T: KeyField> KeyField for Option<T> {
    fn write(&self, key: &mut CacheKey) {
        self.as_slice().write(key);
    }
}

impl<T: KeyField> KeyField for [T] {
    fn write(&self, key: &mut CacheKey) {
        key.field(self.len() as u64);
        self.iter().for_each(|item| item.write(key));
    }
}

impl<A: KeyField, B: KeyField> KeyField for (A, B) {
    fn write(&self, key: &mut CacheKey) {
        key.field(&self.0).field(&self.1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(first: impl KeyField, second: impl KeyField) -> blake3::Hash {
        CacheKey::new(&blake3::hash(b"")).field(first).field(second).finish()
    }

    #[test]
    fn neighbouring_fields_do_not_run_together() {
        assert_eq!(key("ab", "c"), key("ab", "c"));
        assert_ne!(key("ab", "c"), key("a", "bc"));
        assert_ne!(key(Some(1_u8), None::<u8>), key(None::<u8>, Some(1_u8)));
        assert_ne!(key(&[1_u8, 2][..], &[3_u8][..]), key(&[1_u8][..], &[2_u8, 3][..]));
    }
}
