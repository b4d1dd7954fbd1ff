"""Headless QGIS, for the system's Python. It answers each line of JSON, a task, with one."""

import json
import sys

from qgis import core
from qgis.PyQt.QtCore import QDateTime, QEventLoop, QSize, Qt, QVariant
from qgis.PyQt.QtGui import QColor


def open_layer(task):
    kind, source = task["kind"], task["source"]
    if kind == "features":
        return core.QgsVectorLayer(source, "layer", "OAPIF")
    if kind == "vector tiles":
        return core.QgsVectorTileLayer(source, "layer")
    return core.QgsRasterLayer(source, "layer", "wms")


def attributes(feature):
    values = (None if isinstance(value, QVariant) else value for value in feature.attributes())
    return dict(zip(feature.fields().names(), values, strict=True))


def render(layer, task):
    settings = core.QgsMapSettings()
    settings.setLayers([layer])
    settings.setDestinationCrs(core.QgsCoordinateReferenceSystem(task["crs"]))
    settings.setOutputSize(QSize(*task["size"]))
    settings.setOutputDpi(96)
    settings.setExtent(core.QgsRectangle(*task["box"]))
    settings.setBackgroundColor(QColor(0, 0, 0, 0))
    if "time" in task:
        instant = QDateTime.fromString(task["time"], Qt.ISODate)
        settings.setIsTemporal(True)
        settings.setTemporalRange(core.QgsDateTimeRange(instant, instant))
    job = core.QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    job.renderedImage().save(task["image"])
    return [error.message for error in job.errors()]


def identify(layer, task):
    """What the Identify tool shows as text, and as features with their points."""

    def results(form):
        point, box = core.QgsPointXY(*task["identify"]), core.QgsRectangle(*task["box"])
        result = layer.dataProvider().identify(point, form, box, *task["size"])
        assert result.isValid(), result.error().message()
        return result.results().values()

    stores = (store for found in results(core.QgsRaster.IdentifyFormatFeature) for store in found)
    return {
        "text": "".join(results(core.QgsRaster.IdentifyFormatText)),
        "features": [
            [attributes(feature), list(feature.geometry().asPoint())]
            for store in stores
            for feature in store.features()
        ],
    }


def legend_size(layer):
    fetcher, loop, sizes = layer.dataProvider().getLegendGraphicFetcher(None), QEventLoop(), []
    fetcher.finish.connect(lambda image: sizes.extend([image.width(), image.height()]))
    fetcher.finish.connect(loop.quit)
    fetcher.error.connect(loop.quit)
    fetcher.start()
    loop.exec()
    return sizes


def perform(task):
    layer = open_layer(task)
    assert layer.isValid(), layer.error().message()
    result = {}
    if "image" in task:
        result["errors"] = render(layer, task)
    if "identify" in task:
        result |= identify(layer, task)
    if task.get("legend"):
        result["legend"] = legend_size(layer)
    if task["kind"] == "features":
        request = core.QgsFeatureRequest()
        if "box" in task:
            request.setFilterRect(core.QgsRectangle(*task["box"]))
        result["features"] = [attributes(feature) for feature in layer.getFeatures(request)]
    return result


if __name__ == "__main__":
    application = core.QgsApplication([], False)
    application.initQgis()
    for line in sys.stdin:
        try:
            answer = perform(json.loads(line))
        except AssertionError as error:
            answer = {"failure": repr(error)}
        print(json.dumps(answer), flush=True)
