"""Runs notebooks in a real kernel."""

import base64
import io
import sys

import numpy as np
from PIL import Image

from support.patience import PATIENCE

from .programs import need_package


def run(cells, folder, python=sys.executable, env=None):
    """Runs cells in `folder`, with the kernel of `python`, and returns their outputs."""
    nbclient, nbformat = need_package("nbclient"), need_package("nbformat")
    manager = need_package("jupyter_client").AsyncKernelManager(kernel_name="python3")
    manager.kernel_spec.argv = [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    client = nbclient.NotebookClient(
        notebook, km=manager, timeout=PATIENCE, startup_timeout=PATIENCE
    )
    client.execute(cwd=str(folder), cleanup_kc=True, **({"env": env} if env else {}))
    return [cell.outputs for cell in notebook.cells]


def picture(output):
    """The PNG in a cell's output, as RGBA."""
    png = base64.b64decode(output["data"]["image/png"])
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGBA"))
