"""The steps that most tests of the service share."""

import io
import time
from pathlib import Path

import polars as pl

# A first fit may have to compile its kernels on a busy machine.
PATIENCE_SECONDS = 600


def upload(client, columns_or_path):
    """Store a file, or columns by name, and give the dataset's id."""
    if isinstance(columns_or_path, Path | str):
        path = Path(columns_or_path)
        file = (path.name, path.read_bytes())
    else:
        frame = pl.DataFrame(dict(columns_or_path), nan_to_null=True)
        frame.write_parquet(buffer := io.BytesIO(), compression="uncompressed")
        file = ("table.parquet", buffer.getvalue())
    reply = client.post("/v1/datasets", files={"file": file})
    assert reply.status_code == 201, reply.text
    return reply.json()["id"]


def submit(client, spec):
    """Queue a fit and give its model's id."""
    reply = client.post("/v1/models", json=spec)
    assert reply.is_success, reply.text
    return reply.json()["id"]


def finished(client, model_id, seconds=PATIENCE_SECONDS):
    """The model, once it is done."""

    def done():
        reply = client.get(f"/v1/models/{model_id}", params={"wait": 5})
        assert reply.is_success, reply.text
        return reply.json() if reply.json()["done"] else None

    return wait_until(done, seconds)


def fit(client, spec):
    """Fit a spec, which must succeed, and give the model."""
    model = finished(client, submit(client, spec))
    assert model["status"] == "succeeded", model["error"]
    return model


def wait_until(condition, seconds=120):
    """Poll `condition` until it gives something true, and give that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {condition.__qualname__}"
        time.sleep(0.05)
    return result
