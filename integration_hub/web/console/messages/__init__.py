"""The pages of what was received."""

from fastapi import APIRouter

from integration_hub.web.console.messages import finding, mending, showing

router = APIRouter(prefix="/messages")
router.add_api_route("", finding.listing)
for module in (finding, mending, showing):
    router.include_router(module.router)
