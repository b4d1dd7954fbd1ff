//! The routes that only `/zarr` has.

use tilery_titiler::DatasetPart;

use super::failure::CogError;
use super::parameters::{File, Group};
use super::{Answer, Call};

/// A document about a cube, as xarray describes it.
#[utoipa::path(
    get, path = "/zarr/dataset/{part}", tag = "TiTiler", operation_id = "zarr_dataset",
    params(("part" = String, Path, pattern = "^(keys|dimensions|dict)$", description = "`keys`, `dimensions` or `dict`"), File, Group),
    responses(
        (status = 200, description = "The variables' names, the dimensions' lengths, or all metadata", body = serde_json::Value),
        (status = "4XX", description = "The cause", body = CogError),
    ),
)]
pub(super) async fn dataset(call: &Call<'_>, part: DatasetPart<'_>) -> Answer {
    Ok(call.cacheable().json(call.state.titiler.dataset(&call.params, part).await?))
}

/// A cube's coordinate, with its values.
#[utoipa::path(
    get, path = "/zarr/dataset/coordinates/{coordinate}", tag = "TiTiler", operation_id = "zarr_coordinate",
    params(("coordinate" = String, Path), File, Group),
    responses(
        (status = 200, description = "The coordinate", body = Object),
        (status = "4XX", description = "The cause", body = CogError),
    ),
)]
pub(super) async fn coordinate(call: &Call<'_>, name: &str) -> Answer {
    dataset(call, DatasetPart::Coordinate(name)).await
}
