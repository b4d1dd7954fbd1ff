// The kernels that take columns of features from a staging ring.
#include "relate.cuh"
#include "scan.cuh"
#include "shared_edges.cuh"
#include "wkb.cuh"
#include "zones.cuh"
