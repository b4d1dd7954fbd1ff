"""Requests that schemathesis makes from the OpenAPI document never fail the server."""

import contextlib
import os

import hypothesis
import schemathesis
from hypothesis import strategies
from samples import JOB, Samples
from support.patience import PATIENCE

EXAMPLES = int(os.environ.get("TILERY_FUZZ_EXAMPLES", "2"))
SEED = int(os.environ.get("TILERY_FUZZ_SEED", "1"))
MODE = schemathesis.GenerationMode(os.environ.get("TILERY_FUZZ_MODE", "positive"))
LAYERS = ["dem", "plots", "dem,plots"]
WMTS = {"Service": "WMTS", "Version": "1.0.0", "Layer": "dem,plots", "Format": "image/png"}
WMTS |= {"TileMatrixSet": "UPSAntarcticWGS84Quad", "InfoFormat": "text/html"}
WMTS |= dict.fromkeys(["TileMatrix", "TileRow", "TileCol", "I", "J"], 0)
WMS = {"Version": "1.3.0", "Layers": "dem,plots", "Query_Layers": "dem,plots", "Layer": "dem"}
WMS |= {"CRS": "CRS:84", "BBox": "13.8,47.9,13.9,48", "Format": "image/png"}
WMS |= {"Width": 20, "Height": 20, "I": 8, "J": 4}
WMS_REQUESTS = ["GetCapabilities", "GetMap", "GetFeatureInfo", "GetLegendGraphic"]


def ground(case, samples, random):
    """Keeps a case's path mostly real and its parameters few, to get past the first check."""
    real = samples.variables(case.path)
    if case.method == "GET":
        real |= {name: random.choice(LAYERS) for name in ("id", "layer", "collectionId")}
        real["left"] = random.choice(LAYERS[:2])
    else:
        real["id"] = "scratch"
    for name in case.path_parameters or {}:
        if name in real and random.random() < 0.85:
            case.path_parameters[name] = real[name]
    given = sorted((case.query or {}).items())
    case.query = dict(random.sample(given, min(len(given), random.randint(0, 3))))
    if case.path.endswith("/wmts"):
        case.query = WMTS | {"Request": random.choice(["GetTile", "GetFeatureInfo"])} | case.query
    if case.path.endswith("/wms"):
        names = {} if case.path == "/wms" else dict.fromkeys(["Layers", "Query_Layers", "Layer"])
        case.query = WMS | names | {"Request": random.choice(WMS_REQUESTS)} | case.query
    if case.path == "/jobs" and isinstance(case.body, dict):
        case.body |= JOB
    # Sources are only ever the test's own files.
    case.query |= samples.source(case.path)
    if isinstance(case.body, dict) and "url" in case.body:
        case.body["url"] = str(samples.file)


def fuzz(operation, mode, samples):
    # One route of these has many operations, or many parameters of its own.
    is_rich = operation.path.endswith(("/wms", "/items", "{featureId}"))

    @hypothesis.seed(SEED)
    @hypothesis.settings(
        max_examples=EXAMPLES * (10 if is_rich else 1),
        deadline=None,
        database=None,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(operation.as_strategy(mode), strategies.randoms(use_true_random=True))
    def run(case, random):
        ground(case, samples, random)
        reply = case.call(
            base_url=samples.server.url, session=samples.server.session, timeout=PATIENCE
        )
        # WMTS demands 501 for an operation that it does not know.
        assert reply.status_code < 500 or "OperationNotSupported" in reply.text, reply.request.url
        statuses.append(reply.status_code)

    statuses = []
    # A route with no parameters has no wrong ones.
    with contextlib.suppress(hypothesis.errors.Unsatisfiable):
        run()
    return statuses


def test_no_request_is_a_server_error(start, tmp_path):
    samples = Samples(start("--allow", tmp_path), tmp_path)
    samples.server.send(samples.features, "scratch")
    document = samples.server.get("/openapi.json").json()
    del document["security"]
    statuses = []
    for operation in schemathesis.openapi.from_dict(document).get_all_operations():
        statuses += fuzz(operation.ok(), MODE, samples)
    print(f"{len(statuses)} requests")
    assert statuses.count(200) > len(statuses) / 5 and statuses.count(400) > 0
