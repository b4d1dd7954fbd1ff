//! The field numbers and type codes of FlatGeobuf 3, for its reader and its writer.

pub(crate) const MAGIC: [u8; 8] = *b"fgb\x03fgb\x00";

pub(crate) mod header {
    pub(crate) const NAME: u16 = 0;
    pub(crate) const GEOMETRY_TYPE: u16 = 2;
    pub(crate) const COLUMNS: u16 = 7;
    pub(crate) const FEATURE_COUNT: u16 = 8;
    pub(crate) const INDEX_NODE_SIZE: u16 = 9;
    pub(crate) const CRS: u16 = 10;
}

pub(crate) mod crs {
    pub(crate) const AUTHORITY: u16 = 0;
    pub(crate) const CODE: u16 = 1;
    pub(crate) const WKT: u16 = 4;
    pub(crate) const CODE_TEXT: u16 = 5;
}

pub(crate) mod column {
    pub(crate) const NAME: u16 = 0;
    pub(crate) const TYPE: u16 = 1;
    pub(crate) const PRIMARY_KEY: u16 = 9;
}

pub(crate) mod column_type {
    pub(crate) const I8: u8 = 0;
    pub(crate) const U8: u8 = 1;
    pub(crate) const BOOLEAN: u8 = 2;
    pub(crate) const I16: u8 = 3;
    pub(crate) const U16: u8 = 4;
    pub(crate) const I32: u8 = 5;
    pub(crate) const U32: u8 = 6;
    pub(crate) const I64: u8 = 7;
    pub(crate) const U64: u8 = 8;
    pub(crate) const F32: u8 = 9;
    pub(crate) const F64: u8 = 10;
    /// JSON and dates follow, and are stored in the same way.
    pub(crate) const TEXT: u8 = 11;
    pub(crate) const BINARY: u8 = 14;
}

pub(crate) mod feature {
    pub(crate) const GEOMETRY: u16 = 0;
    pub(crate) const PROPERTIES: u16 = 1;
    pub(crate) const COLUMNS: u16 = 2;
}

pub(crate) mod geometry {
    pub(crate) const ENDS: u16 = 0;
    pub(crate) const XY: u16 = 1;
    pub(crate) const TYPE: u16 = 6;
    pub(crate) const PARTS: u16 = 7;
}
