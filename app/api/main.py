"""The application: routers, middleware and start-up."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from app import VERSION
from app.api import aliases, answers, datasets, health, models, sharing
from app.api.access import DOCS_FILES
from app.api.context import Context
from app.api.errors import handle_errors
from app.api.gateway import Gateway
from app.api.openapi import DESCRIPTION, TAGS, complete_openapi
from app.broker import Broker
from app.settings import Settings
from app.store.store import Store

_SWAGGER_UI = {
    "tryItOutEnabled": True,
    "defaultModelsExpandDepth": 0,
    "displayRequestDuration": True,
    # Colouring a reply of several megabytes freezes the page.
    "syntaxHighlight": False,
    # The default asks a public server to validate the document.
    "validatorUrl": None,
}


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        with closing(Store(settings)) as store:
            datasets.add_examples(store)
            app.state.context = Context(settings, store, Broker(settings))
            yield

    app = FastAPIOffline(
        title="Riata",
        version=VERSION,
        description=DESCRIPTION,
        openapi_tags=TAGS,
        lifespan=lifespan,
        redoc_url=None,
        static_url=DOCS_FILES,
        swagger_ui_parameters=_SWAGGER_UI,
        separate_input_output_schemas=False,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    # Routes are tried in order, so predictions come first. `TAGS` orders Swagger UI.
    for resource in (answers, datasets, models, sharing, aliases, health):
        app.include_router(resource.router)
    app.add_middleware(Gateway)
    handle_errors(app)
    complete_openapi(app)
    return app
