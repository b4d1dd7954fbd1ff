//! The numbers of GeoKeys and of their special values.

pub(super) const MODEL_TYPE: u16 = 1024;
pub(super) const RASTER_TYPE: u16 = 1025;
pub(super) const CITATION: u16 = 1026;

pub(super) const GEOGRAPHIC_CRS: u16 = 2048;
pub(super) const GEOGRAPHIC_CITATION: u16 = 2049;
pub(super) const DATUM: u16 = 2050;
pub(super) const MERIDIAN: u16 = 2051;
pub(super) const ANGULAR_UNIT: u16 = 2054;
pub(super) const ANGULAR_UNIT_SIZE: u16 = 2055;
pub(super) const ELLIPSOID: u16 = 2056;
pub(super) const SEMI_MAJOR_AXIS: u16 = 2057;
pub(super) const SEMI_MINOR_AXIS: u16 = 2058;
pub(super) const INVERSE_FLATTENING: u16 = 2059;
pub(super) const MERIDIAN_LONGITUDE: u16 = 2061;
pub(super) const TO_WGS84: u16 = 2062;

pub(super) const PROJECTED_CRS: u16 = 3072;
pub(super) const PROJECTED_CITATION: u16 = 3073;
pub(super) const PROJECTION: u16 = 3074;
pub(super) const METHOD: u16 = 3075;
pub(super) const LINEAR_UNIT: u16 = 3076;
pub(super) const LINEAR_UNIT_SIZE: u16 = 3077;
pub(super) const FIRST_PARALLEL: u16 = 3078;
pub(super) const SECOND_PARALLEL: u16 = 3079;
pub(super) const ORIGIN_LONGITUDE: u16 = 3080;
pub(super) const ORIGIN_LATITUDE: u16 = 3081;
pub(super) const FALSE_EASTING: u16 = 3082;
pub(super) const FALSE_NORTHING: u16 = 3083;
pub(super) const FALSE_ORIGIN_LONGITUDE: u16 = 3084;
pub(super) const FALSE_ORIGIN_LATITUDE: u16 = 3085;
pub(super) const FALSE_ORIGIN_EASTING: u16 = 3086;
pub(super) const FALSE_ORIGIN_NORTHING: u16 = 3087;
pub(super) const CENTRE_LONGITUDE: u16 = 3088;
pub(super) const CENTRE_LATITUDE: u16 = 3089;
pub(super) const CENTRE_EASTING: u16 = 3090;
pub(super) const CENTRE_NORTHING: u16 = 3091;
pub(super) const ORIGIN_SCALE: u16 = 3092;
pub(super) const CENTRE_SCALE: u16 = 3093;
pub(super) const AZIMUTH_UNIT: u16 = 2060;
pub(super) const AZIMUTH: u16 = 3094;
pub(super) const POLE_LONGITUDE: u16 = 3095;
pub(super) const GRID_ANGLE: u16 = 3096;

pub(super) const VERTICAL_CRS: u16 = 4096;
pub(super) const VERTICAL_UNIT: u16 = 4099;

pub(super) const USER_DEFINED: u16 = 32767;
pub(super) const PROJECTED_MODEL: u16 = 1;
pub(super) const GEOGRAPHIC_MODEL: u16 = 2;
pub(super) const GEOCENTRIC_MODEL: u16 = 3;
pub(super) const PIXEL_IS_AREA: u16 = 1;
pub(super) const PIXEL_IS_POINT: u16 = 2;

/// What precedes WKT in a citation, for CRSs that the keys cannot express.
pub(super) const WKT_PREFIX: &str = "ESRI PE String = ";
