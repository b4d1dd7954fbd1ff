// Exact overlay of two layers of polygons. `pipeline.rs` has the order in which the kernels run.
#include "darts.cuh"
#include "pieces.cuh"
