"""The catalogue and the data model. Their flows are imported late, to keep the server's start quick."""

from fastapi import APIRouter

from integration_hub.web.console.catalogue import changes, endpoints, model, offers

PARTS = (offers, changes, endpoints, model)
router = APIRouter()
for part in PARTS:
    router.include_router(part.router)
