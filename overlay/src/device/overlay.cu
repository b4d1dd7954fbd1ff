// Exact overlay of two layers of polygons. `pipeline.rs` has the order in which the kernels run.
#include "half_edges.cuh"
#include "pieces.cuh"
