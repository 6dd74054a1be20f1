"""Seeing a model, and moving it between installations."""

from typing import Annotated, Literal

from fastapi import APIRouter, Path, Request, Response
from fastapi.responses import HTMLResponse
from starlette.concurrency import run_in_threadpool

from app.api.context import ModelReference, context, view
from app.api.model_document import Model, model_document
from app.api.query import NoQuery, parse_query, query_parameters
from app.api.replies import binary_content, json_reply
from app.api.uploads import file_picker, received_file
from app.archive import Archive
from app.kinds.registry import KINDS
from app.plots.data import Plot
from app.plots.render import render
from app.problems import Problem, listed
from app.report.page import render_report
from app.schema import Schema

router = APIRouter(prefix="/v1/models", tags=["Sharing"])

_IMAGE_TYPES = {"png": "image/png", "svg": "image/svg+xml"}
_ARCHIVE_TYPE = "application/octet-stream"
# A second fence behind escaping: nothing in a page or drawing may run or call out.
_INERT = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:"}

_IMPORT_BODY = {
    "required": True,
    "content": {**file_picker("An exported model."), **binary_content(_ARCHIVE_TYPE)},
}


class PlotFormat(Schema):
    format: Literal["png", "svg", "json"] = "png"
    """A picture, or the plot's data."""


@router.get(
    "/{id}/plots/{name}",
    response_model=Plot,
    responses={200: {"content": binary_content(*_IMAGE_TYPES.values())}},
    openapi_extra={
        "parameters": query_parameters(
            {"": PlotFormat} | {name: kind.plot_options for name, kind in KINDS.items()}
        )
    },
)
def get_plot(
    request: Request,
    reference: ModelReference,
    name: Annotated[str, Path(description="One of the model's `plots`.")],
) -> Response:
    """A plot, or its data."""
    model = view(request).model(reference)
    if name not in (names := model.fit.plot_names()):
        raise Problem(f"This model has no plot '{name}'. It has {listed(names, 20)}.", 404)
    options = KINDS[model.kind].plot_options
    wanted = parse_query(request, PlotFormat, options).format
    plot = model.fit.plot(name, parse_query(request, options, PlotFormat))
    if wanted == "json":
        return json_reply(plot)
    return Response(render(plot, wanted), headers=_INERT, media_type=_IMAGE_TYPES[wanted])


@router.get("/{id}/report", response_class=HTMLResponse)
def get_report(request: Request, reference: ModelReference, _: NoQuery) -> Response:
    """One self-contained page: the result, its tables and plots, and the spec behind it.

    In Swagger UI, press **Download file** in the reply and open the file.
    """
    model = view(request).model(reference)
    row = context(request).store.models.get(model.id)
    page = render_report(
        model.fit,
        KINDS[model.kind].plot_options(),
        model_id=model.id,
        spec=row.spec,
        dataset_name=_dataset_name(request, row.dataset),
        warnings=row.warnings,
    )
    # A browser shows the page. Swagger UI, which would save it as .txt, offers it under this name.
    as_file = {
        "Content-Disposition": f'inline; filename="{model.id}.html"',
        "Content-Description": "File Transfer",
    }
    return HTMLResponse(page, headers=_INERT | as_file)


@router.get(
    "/{id}/export",
    response_class=Response,
    responses={200: {"content": binary_content(_ARCHIVE_TYPE)}},
)
def export_model(request: Request, reference: ModelReference, _: NoQuery) -> Response:
    """The model as one file, which holds no training rows and no per-row results."""
    model = view(request).model(reference)
    archive = Archive(model.spec, model.fit, context(request).store.models.get(model.id).warnings)
    headers = {"Content-Disposition": f'attachment; filename="{model.id}.riata"'}
    return Response(archive.to_bytes(), headers=headers, media_type=_ARCHIVE_TYPE)


@router.post(
    "/import", status_code=201, response_model=Model, openapi_extra={"requestBody": _IMPORT_BODY}
)
async def import_model(request: Request, _: NoQuery) -> Response:
    """Add an exported model, sent as the multipart field `file` or as the raw body."""
    settings = context(request).settings
    async with received_file(request, settings.max_upload_bytes) as upload:
        archive = await run_in_threadpool(
            Archive.read, upload.file, settings.max_json_bytes, settings.max_upload_bytes
        )
    add = context(request).store.models.add_imported
    model = await run_in_threadpool(add, archive.spec, archive.fit, archive.warnings)
    return json_reply(model_document(model), 201, {"Location": f"/v1/models/{model.id}"})


def _dataset_name(request: Request, dataset_id: str | None) -> str | None:
    datasets = context(request).store.datasets
    if dataset_id is None or not datasets.exists(dataset_id):
        return None
    return datasets.get(dataset_id).description["name"]
