//! The projection methods, and their names and codes in each format.

use super::Parameter::{
    self, Azimuth, Easting, FirstParallel, GridAngle, Height, Latitude, Longitude, Northing, Scale,
    SecondParallel,
};
use crate::spec::{Axes, normalised_name};
use Family::{Azimuthal, Conic, Cylinder, Local, Transverse, World};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Method {
    TransverseMercator,
    LambertConic,
    Albers,
    EquidistantConic,
    Mercator,
    WebMercator,
    Equirectangular,
    CylindricalEqualArea,
    CylindricalAuthalic,
    Miller,
    Gall,
    Stereographic,
    PolarStereographic,
    ObliqueStereographic,
    LambertAzimuthal,
    AzimuthalAuthalic,
    AzimuthalEquidistant,
    Guam,
    Gnomonic,
    Orthographic,
    SphericalOrthographic,
    Geostationary,
    GeostationarySweepX,
    Perspective,
    Cassini,
    HyperbolicCassini,
    Polyconic,
    HotineNatural,
    HotineCentre,
    Laborde,
    Krovak,
    KrovakModified,
    NewZealand,
    ColombiaUrban,
    Sinusoidal,
    Mollweide,
    Robinson,
    EqualEarth,
    Homolosine,
    EckertIv,
    EckertVi,
    NaturalEarth,
    WinkelTripel,
    VanDerGrinten,
}

/// How a method lays out the globe, which decides where its formulas can be trusted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    /// Cylindrical: a rectangle that repeats along x.
    Cylinder,
    /// Conic: a fan, cut opposite the central meridian.
    Conic,
    /// Pseudocylindrical and similar: a curved outline, cut opposite the central meridian.
    World,
    /// The whole globe around one point.
    Azimuthal,
    /// A band along the central meridian, over both poles.
    Transverse,
    /// Part of the globe. The formulas may fold the rest onto it.
    Local,
}

struct Entry {
    method: Method,
    /// PROJ's name, and the option that selects this variant.
    proj: &'static str,
    /// The value of `ProjCoordTransGeoKey`, or 0.
    geotiff: u16,
    epsg: &'static [u32],
    family: Family,
    /// The parameters besides the central meridian and the false origin.
    parameters: &'static [Parameter],
    /// GDAL's WKT 1 name, empty if that cannot express the method, then ESRI's and EPSG's names.
    names: &'static str,
}

const fn entry(
    method: Method,
    proj: &'static str,
    geotiff: u16,
    epsg: &'static [u32],
    family: Family,
    parameters: &'static [Parameter],
    names: &'static str,
) -> Entry {
    Entry { method, proj, geotiff, epsg, family, parameters, names }
}

/// The entries, in the order of [`Method`].
#[rustfmt::skip]
static CATALOGUE: &[Entry] = &[
    entry(Method::TransverseMercator, "tmerc", 1, &[9807, 1111], Transverse, &[Latitude, Scale],
        "Transverse_Mercator,Gauss_Kruger,Transverse_Mercator_Complex,Transverse_Mercator_3D"),
    entry(Method::LambertConic, "lcc", 8, &[9801, 9802, 1051, 1102], Conic,
        &[Latitude, FirstParallel, SecondParallel, Scale],
        "Lambert_Conformal_Conic_2SP,Lambert_Conformal_Conic_1SP,Lambert_Conformal_Conic,\
         Lambert_Conic_Conformal_1SP,Lambert_Conic_Conformal_2SP,\
         Lambert_Conic_Conformal_2SP_Michigan,Lambert_Conic_Conformal_1SP_variant_B"),
    entry(Method::Albers, "aea", 11, &[9822], Conic, &[Latitude, FirstParallel, SecondParallel],
        "Albers_Conic_Equal_Area,Albers,Albers_Equal_Area"),
    entry(Method::EquidistantConic, "eqdc", 13, &[1119], Conic,
        &[Latitude, FirstParallel, SecondParallel],
        "Equidistant_Conic"),
    entry(Method::Mercator, "merc", 7, &[9804, 9805], Cylinder, &[FirstParallel, Scale],
        "Mercator_1SP,Mercator_2SP,Mercator,Mercator_variant_A,Mercator_variant_B,\
         Mercator_1SP_Spherical"),
    entry(Method::WebMercator, "webmerc", 0, &[1024], Cylinder, &[],
        ",Popular_Visualisation_Pseudo_Mercator,Mercator_Auxiliary_Sphere"),
    entry(Method::Equirectangular, "eqc", 17, &[1028, 1029, 9823, 9842], Cylinder,
        &[Latitude, FirstParallel],
        "Equirectangular,Plate_Carree,Equidistant_Cylindrical,\
         Equidistant_Cylindrical_Spherical"),
    entry(Method::CylindricalEqualArea, "cea", 28, &[9835], Cylinder, &[FirstParallel],
        "Cylindrical_Equal_Area,Lambert_Cylindrical_Equal_Area,Behrmann"),
    entry(Method::CylindricalAuthalic, "cea +R_A", 0, &[9834], Cylinder, &[FirstParallel],
        ",Lambert_Cylindrical_Equal_Area_Spherical"),
    entry(Method::Miller, "mill", 20, &[], Cylinder, &[], "Miller_Cylindrical"),
    entry(Method::Gall, "gall", 0, &[], Cylinder, &[], "Gall_Stereographic"),
    entry(Method::Stereographic, "stere", 14, &[], Azimuthal, &[Latitude, Scale], "Stereographic"),
    entry(Method::PolarStereographic, "stere", 15, &[9810, 9829], Azimuthal, &[FirstParallel],
        "Polar_Stereographic,Polar_Stereographic_variant_A,Polar_Stereographic_variant_B,\
         Stereographic_North_Pole,Stereographic_South_Pole"),
    entry(Method::ObliqueStereographic, "sterea", 16, &[9809], Local, &[Latitude, Scale],
        "Oblique_Stereographic,Double_Stereographic"),
    entry(Method::LambertAzimuthal, "laea", 10, &[9820], Azimuthal, &[Latitude],
        "Lambert_Azimuthal_Equal_Area"),
    entry(Method::AzimuthalAuthalic, "laea +R_A", 0, &[1027], Azimuthal, &[Latitude],
        ",Lambert_Azimuthal_Equal_Area_Spherical"),
    entry(Method::AzimuthalEquidistant, "aeqd", 12, &[1125, 9832], Azimuthal, &[Latitude],
        "Azimuthal_Equidistant,Modified_Azimuthal_Equidistant"),
    entry(Method::Guam, "aeqd +guam", 0, &[9831], Local, &[Latitude], ",Guam_Projection"),
    entry(Method::Gnomonic, "gnom", 19, &[], Local, &[Latitude], "Gnomonic"),
    entry(Method::Orthographic, "ortho", 21, &[9840, 1130], Local, &[Latitude, Azimuth, Scale],
        "Orthographic,Local_Orthographic,Local"),
    entry(Method::SphericalOrthographic, "ortho +f=0", 0, &[], Local, &[Latitude],
        ",Orthographic_Spherical"),
    entry(Method::Geostationary, "geos", 0, &[], Local, &[Height],
        "Geostationary_Satellite,Geostationary_Satellite_Sweep_Y"),
    entry(Method::GeostationarySweepX, "geos +sweep=x", 0, &[], Local, &[Height],
        ",Geostationary_Satellite_Sweep_X"),
    entry(Method::Perspective, "nsper", 0, &[], Local, &[Latitude, Height],
        ",Vertical_Near_Side_Perspective,Vertical_Perspective"),
    entry(Method::Cassini, "cass", 18, &[9806], Local, &[Latitude], "Cassini_Soldner,Cassini"),
    entry(Method::HyperbolicCassini, "cass +hyperbolic", 0, &[9833], Local, &[Latitude],
        ",Hyperbolic_Cassini_Soldner"),
    entry(Method::Polyconic, "poly", 22, &[9818], World, &[Latitude],
        "Polyconic,American_Polyconic"),
    entry(Method::HotineNatural, "omerc +no_uoff", 3, &[9812], Local,
        &[Latitude, Azimuth, GridAngle, Scale],
        "Hotine_Oblique_Mercator,Hotine_Oblique_Mercator_variant_A,\
         Hotine_Oblique_Mercator_Azimuth_Natural_Origin,\
         Rectified_Skew_Orthomorphic_Natural_Origin"),
    entry(Method::HotineCentre, "omerc", 9815, &[9815], Local,
        &[Latitude, Azimuth, GridAngle, Scale],
        "Hotine_Oblique_Mercator_Azimuth_Center,Hotine_Oblique_Mercator_variant_B,\
         Rectified_Skew_Orthomorphic_Center,Oblique_Mercator,Swiss_Oblique_Cylindrical"),
    entry(Method::Laborde, "labrd", 4, &[9813], Local, &[Latitude, Azimuth, Scale],
        "Laborde_Oblique_Mercator"),
    entry(Method::Krovak, "krovak", 0, &[1041], Local, &[Latitude, Scale],
        ",Krovak,Krovak_North_Orientated"),
    entry(Method::KrovakModified, "mod_krovak", 0, &[1043], Local, &[Latitude, Scale],
        ",Krovak_Modified,Krovak_Modified_North_Orientated"),
    entry(Method::NewZealand, "nzmg", 26, &[9811], Local, &[Latitude], "New_Zealand_Map_Grid"),
    entry(Method::ColombiaUrban, "col_urban", 0, &[1052], Local, &[Latitude, Height],
        ",Colombia_Urban,IGAC_Plano_Cartesiano"),
    entry(Method::Sinusoidal, "sinu", 24, &[], World, &[], "Sinusoidal"),
    entry(Method::Mollweide, "moll", 0, &[], World, &[], "Mollweide"),
    entry(Method::Robinson, "robin", 23, &[], World, &[], "Robinson"),
    entry(Method::EqualEarth, "eqearth", 0, &[1078], World, &[], ",Equal_Earth"),
    entry(Method::Homolosine, "igh", 0, &[], World, &[],
        "Interrupted_Goode_Homolosine,Goode_Homolosine"),
    entry(Method::EckertIv, "eck4", 0, &[], World, &[], "Eckert_IV"),
    entry(Method::EckertVi, "eck6", 0, &[], World, &[], "Eckert_VI"),
    entry(Method::NaturalEarth, "natearth", 0, &[], World, &[], ",Natural_Earth"),
    entry(Method::WinkelTripel, "wintri", 0, &[], World, &[FirstParallel], ",Winkel_Tripel"),
    entry(Method::VanDerGrinten, "vandg", 25, &[], World, &[], "VanDerGrinten,Van_der_Grinten_I"),
];

impl Method {
    fn entry(self) -> &'static Entry {
        &CATALOGUE[self as usize]
    }

    fn find(test: impl Fn(&Entry) -> bool) -> Option<Method> {
        CATALOGUE.iter().find(|entry| test(entry)).map(|entry| entry.method)
    }

    /// The method with an EPSG code, and the axes that it implies.
    pub(crate) fn from_epsg(code: u32) -> Option<(Method, Axes)> {
        match code {
            9808 => Some((Method::TransverseMercator, Axes::WestSouth)),
            9819 => Some((Method::Krovak, Axes::SouthWest)),
            1042 => Some((Method::KrovakModified, Axes::SouthWest)),
            _ => Some((Method::find(|entry| entry.epsg.contains(&code))?, Axes::EastNorth)),
        }
    }

    /// The method with a GeoTIFF code, and the axes that it implies.
    pub(crate) fn from_geotiff(code: u16) -> Option<(Method, Axes)> {
        match code {
            0 => None,
            9 => Some((Method::LambertConic, Axes::EastNorth)),
            27 => Some((Method::TransverseMercator, Axes::WestSouth)),
            _ => Some((Method::find(|entry| entry.geotiff == code)?, Axes::EastNorth)),
        }
    }

    /// The method with a normalised WKT name, and the axes that it implies.
    pub(crate) fn from_wkt(name: &str) -> Option<(Method, Axes)> {
        let is_named =
            |entry: &Entry| entry.names.split(',').any(|alias| normalised_name(alias) == name);
        match name {
            "" => None,
            "transversemercatorsouthorientated" => Method::from_epsg(9808),
            _ => Some((Method::find(is_named)?, Axes::EastNorth)),
        }
    }

    /// The method with a PROJ name, in the variant that the string's options select.
    pub(crate) fn from_proj(name: &str, has_option: impl Fn(&str) -> bool) -> Option<Method> {
        let is_variant = |entry: &Entry| {
            entry
                .proj
                .split_once(" +")
                .is_some_and(|(base_name, option)| base_name == name && has_option(option))
        };
        Method::find(is_variant).or_else(|| Method::find(|entry| entry.proj == name))
    }

    pub(crate) fn proj_name(self) -> &'static str {
        self.entry().proj
    }

    pub(crate) fn geotiff_code(self) -> Option<u16> {
        Some(self.entry().geotiff).filter(|&code| code != 0)
    }

    pub(crate) fn wkt_name(self) -> Option<&'static str> {
        self.entry().names.split(',').next().filter(|name| !name.is_empty())
    }

    pub(crate) fn family(self) -> Family {
        self.entry().family
    }

    pub(crate) fn parameters(self) -> impl Iterator<Item = Parameter> {
        self.entry().parameters.iter().copied().chain([Longitude, Easting, Northing])
    }

    /// Whether the method works on the sphere with the ellipsoid's area.
    pub(crate) fn is_authalic(self) -> bool {
        // GDAL adds the option to these two by itself.
        matches!(self, Method::Miller | Method::VanDerGrinten) || self.proj_name().ends_with("+R_A")
    }

    pub(crate) fn is_hotine(self) -> bool {
        matches!(self, Method::HotineNatural | Method::HotineCentre)
    }

    pub(super) fn has_true_scale_latitude(self) -> bool {
        self.family() == Cylinder || self == Method::PolarStereographic
    }

    /// Whether GDAL calls the method's origin its centre.
    pub(super) fn has_centre(self) -> bool {
        use Method::{Albers, AzimuthalEquidistant, EquidistantConic, LambertAzimuthal};
        self.is_hotine()
            || matches!(self, Method::Krovak | Method::Laborde)
            || matches!(self, Albers | AzimuthalEquidistant | EquidistantConic | LambertAzimuthal)
    }
}

#[cfg(test)]
mod tests {
    use super::CATALOGUE;

    #[test]
    fn the_catalogue_is_in_the_order_of_the_methods() {
        for (index, entry) in CATALOGUE.iter().enumerate() {
            assert_eq!(entry.method as usize, index, "{}", entry.proj);
        }
    }
}
