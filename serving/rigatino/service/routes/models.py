"""GET /models."""

from fastapi import APIRouter, Depends, Request
from fastapi.responses import JSONResponse

from rigatino.schemas.result import ModelList
from rigatino.service.authentication import authenticate
from rigatino.service.routes import openapi

router = APIRouter(dependencies=[Depends(authenticate)], responses=openapi.describe_errors())


@router.get("/models", response_class=JSONResponse)
async def list_models(request: Request) -> ModelList:
    """List the generators that the `model` field accepts."""
    return request.app.state.data_plane.inpainter.list_models()
