"""Who may call: this machine alone while there are no keys on loopback, or else key holders."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from fastapi import Request
from starlette.concurrency import run_in_threadpool

from app.api.context import context, view
from app.problems import Problem

DOCS_FILES = "/docs/files"
PUBLIC_PATHS = frozenset({"/", "/docs", "/openapi.json", "/healthz"})


async def check_access(request: Request) -> None:
    path = request.scope["path"]
    is_public = path in PUBLIC_PATHS or path.startswith(f"{DOCS_FILES}/")
    on_loopback = context(request).settings.on_loopback
    host = request.headers.get("host", "")
    # Liveness must not depend on the database, which holds the keys.
    if is_public and (not on_loopback or _names_this_machine(host)):
        return
    if context(request).settings.database_url:
        # A database server can hang, which must not stop the event loop and liveness with it.
        await run_in_threadpool(view, request)
    if on_loopback and not view(request).keys.any_made:
        _require_local_caller(request, host)
    elif not is_public:
        _require_key(request)


def _require_local_caller(request: Request, host: str) -> None:
    """A web page can make a browser call loopback, under its own host name or from its origin."""
    if not _names_this_machine(host):
        raise Problem(
            "Without API keys the service answers only to localhost and loopback addresses. "
            "To serve another host name, make a key with `riata keys create`.",
            403,
        )
    own_origin = f"{request.scope['scheme']}://{host}"
    foreign_origin = request.headers.get("origin", own_origin) != own_origin
    foreign_site = request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    if foreign_origin or foreign_site:
        raise Problem("Pages of other sites may not call this service. Use its /docs.", 403)


def _require_key(request: Request) -> None:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Problem(
            "Send an API key as `Authorization: Bearer <key>`. `riata keys create` makes one.", 401
        )
    if not view(request).keys.accepts(secret.strip()):
        raise Problem("This API key is unknown or revoked. `riata keys create` makes one.", 401)


def _names_this_machine(host: str) -> bool:
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    return False
