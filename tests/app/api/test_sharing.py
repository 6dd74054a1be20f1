import io
import json
import pickle
import zipfile

import numpy as np
import pytest

from tests.harness import fit, upload
from tests.harness.deployments import small_table
from tests.harness.examples import EXAMPLES, FIRST_OF_EACH_KIND, ask, example_rows, imported


@pytest.fixture(scope="module", params=FIRST_OF_EACH_KIND)
def model(request, client):
    return fit(client, EXAMPLES[request.param])


@pytest.fixture(scope="module")
def exported(client, model):
    return client.get(f"/v1/models/{model['id']}/export").content


def members_of(exported):
    with zipfile.ZipFile(io.BytesIO(exported)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as out:
        for name, content in members.items():
            out.writestr(name, content)
    return file.getvalue()


def test_a_copy_draws_the_same_pictures(client, model, exported):
    reply = client.post("/v1/models/import", files={"file": ("model.riata", exported)})
    for wanted, start in (("png", b"\x89PNG"), ("svg", b"<?xml")):
        plot = f"plots/{model['plots'][0]}?format={wanted}"
        picture = ask(client, model, plot, []).content
        assert picture.startswith(start)
        assert ask(client, reply.json(), plot, []).content == picture


def test_a_copy_has_a_report_but_no_training_rows(client, exported):
    copy = imported(client, exported)
    assert copy["dataset"] is None
    assert copy["id"] in ask(client, copy, "report", []).text
    assert ask(client, copy, "cv/predictions", []).status_code == 409


def test_an_export_does_not_grow_with_the_rows(client):
    sizes = []
    for n_rows in (100, 20_000):
        spec = {"kind": "elastic_net", "response": "y", "lambda": [1, 0.1]}
        model = fit(client, spec | {"dataset": upload(client, small_table(n_rows))})
        sizes.append(len(members_of(ask(client, model, "export", []).content)["fit.bin"]))
    assert sizes[1] < sizes[0] + 100


def test_damaged_files_are_refused(client, exported):
    members = members_of(exported)
    manifest = json.loads(members["model.json"])
    flipped = bytearray(exported)
    flipped[len(flipped) * 3 // 4] ^= 1
    other_kind = "gbev" if manifest["kind"] != "gbev" else "elastic_net"
    files = [
        b"",
        b"y,x\n1,2\n",
        exported[:-30],
        bytes(flipped),
        zipped({"model.json": members["model.json"]}),
        zipped(members | {"fit.bin": members["fit.bin"][:-64]}),
        zipped(members | {"fit.bin": pickle.dumps({})}),
        zipped(members | {"model.json": json.dumps(manifest | {"kind": other_kind})}),
        zipped(members | {"model.json": "[" * 100_000}),
    ]
    for file in files:
        reply = client.post("/v1/models/import", content=file)
        assert (reply.status_code, "damaged" in reply.text) == (422, True)


def test_a_file_from_a_later_version_or_past_the_limit_says_so(client):
    model = fit(client, EXAMPLES[FIRST_OF_EACH_KIND[0]])
    members = members_of(ask(client, model, "export", []).content)
    later = json.dumps(json.loads(members["model.json"]) | {"format_version": 999})
    for manifest, cause in ((later, "newer"), (b" " * (65 << 20), "limit")):
        reply = client.post("/v1/models/import", content=zipped(members | {"model.json": manifest}))
        assert (reply.status_code, cause in reply.text) == (422, True)


def test_a_fit_with_altered_arrays_is_refused_or_answers(client, model, exported):
    """Shorten each array in turn, and fill each array of indexes with values out of range."""
    members = members_of(exported)
    stored = members["fit.bin"]
    end = 8 + int.from_bytes(stored[:8], "little")
    document = json.loads(stored[8:end])
    rows = example_rows(client, model["dataset"], 30)

    def attempt(arrays):
        text = json.dumps(document).encode()
        text += b" " * (-len(text) % 8)
        altered = len(text).to_bytes(8, "little") + text + arrays
        reply = client.post("/v1/models/import", content=zipped(members | {"fit.bin": altered}))
        assert reply.status_code in (201, 422)
        if reply.is_success:
            assert ask(client, reply.json(), "predict", rows).status_code < 500
        return reply.status_code

    statuses = []
    for path, (dtype, shape, offset) in dict(arrays_in(document)).items():
        if not shape or not np.prod(shape):
            continue
        shape[-1] -= 1
        statuses.append((path, attempt(stored[end:])))
        shape[-1] += 1
        if dtype in ("int32", "int64"):
            arrays = bytearray(stored[end:])
            np.frombuffer(arrays, dtype, np.prod(shape), offset)[:] = 10**9
            statuses.append((path, attempt(bytes(arrays))))
    assert 422 in dict(statuses).values()


def arrays_in(value, path=""):
    """Each stored array's description, by a path that the entries of a list share."""
    if isinstance(value, dict) and list(value) == ["array"]:
        yield path, value["array"]
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from arrays_in(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from arrays_in(item, path)
