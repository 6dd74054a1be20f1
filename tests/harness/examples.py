"""The examples of every kind, and all that their models answer."""

from app.kinds.registry import KINDS

EXAMPLES = {
    f"{kind.name}.{name}": dict(example.spec)
    for kind in KINDS.values()
    for name, example in kind.examples.items()
}
FIRST_OF_EACH_KIND = [f"{kind.name}.{next(iter(kind.examples))}" for kind in KINDS.values()]


def example_rows(client, dataset, count=40):
    return client.get(f"/v1/datasets/{dataset}/rows", params={"limit": count}).json()["rows"]


def ask(client, model, name, rows):
    """One of the model's answers, with default options."""
    url = f"/v1/models/{model['id']}/{name}"
    if name in ("predict", "assess"):
        return client.post(url, json={"rows": rows})
    if name == "partial-dependence":
        noisy = model["summary"]["error_model"]["features"]
        return client.get(url, params={"features": noisy[0]})
    return client.get(url)


def portable_answers(client, model, rows):
    """Every answer and plot that needs no training rows."""
    names = [name for name in KINDS[model["kind"]].answers if name != "cv/predictions"]
    names += [f"plots/{name}?format=json" for name in model["plots"]]
    replies = {name: ask(client, model, name, rows) for name in names}
    assert all(reply.status_code < 500 for reply in replies.values())
    return {name: reply.json() for name, reply in replies.items() if reply.is_success}


def imported(client, exported):
    reply = client.post("/v1/models/import", content=exported)
    assert reply.status_code == 201, reply.text
    return reply.json()
