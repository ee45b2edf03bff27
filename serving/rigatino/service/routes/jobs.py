"""The routes of asynchronous jobs."""

import asyncio

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse

from rigatino.errors import InvalidInputError
from rigatino.service.authentication import AuthenticatedCaller
from rigatino.service.data_plane import Session
from rigatino.service.forms import read_form
from rigatino.service.jobs.records import Job
from rigatino.service.responses import create_problem, create_result_response
from rigatino.service.routes import openapi
from rigatino.service.routes.dependencies import OpenSession

MAX_IDEMPOTENCY_KEY_LENGTH = 255
_JOB_FIELDS = {
    "id": {"type": "string"},
    "status": {"enum": ["queued", "running", "succeeded", "failed", "canceled"]},
    "progress": {"type": "number", "minimum": 0, "maximum": 1},
    "expires_at": {"type": "string", "format": "date-time"},
    "error": {"anyOf": [openapi.PROBLEM, {"type": "null"}]},
}
JOB_RESPONSE = {
    "description": "The job",
    "content": {"application/json": {"schema": {"type": "object", "properties": _JOB_FIELDS}}},
}


async def _reject_query(request: Request) -> None:
    if name := next(iter(request.query_params), None):
        raise InvalidInputError(f"A job takes no option such as '{name[:80]}'. Send options with POST /inpaint.")


router = APIRouter(prefix="/jobs", responses=openapi.describe_errors())


async def create_job(request: Request, session: Session) -> Response:
    idempotency_key = request.headers.get("idempotency-key", "")
    if len(idempotency_key) > MAX_IDEMPOTENCY_KEY_LENGTH:
        raise InvalidInputError(f"Idempotency-Key exceeds the limit of {MAX_IDEMPOTENCY_KEY_LENGTH} characters.")
    session.admit(is_job=True)
    upload = await read_form(request, session)
    await asyncio.to_thread(session.data_plane.open_request, upload)
    job = await request.app.state.jobs.submit_job(upload, session.context.caller, idempotency_key)
    request.state.log_fields["job_id"] = job.id
    return _create_job_response(job, 202, {"Location": f"/jobs/{job.id}", "Preference-Applied": "respond-async"})


@router.get("/{job_id}", responses={200: JOB_RESPONSE})
async def get_job(job_id: str, request: Request, caller: AuthenticatedCaller) -> Response:
    """Get the status and progress of a job."""
    return _create_job_response(await request.app.state.jobs.get_job(job_id, caller), 200, {})


@router.get("/{job_id}/result", responses={200: openapi.describe_result()}, dependencies=[Depends(_reject_query)])
async def get_job_result(job_id: str, request: Request, session: OpenSession) -> Response:
    """Get the response that the synchronous request would have returned."""
    jobs = request.app.state.jobs
    job = await jobs.get_job(job_id, session.context.caller)
    job.check_succeeded()
    session.reservation.resize(min(job.record.result_bytes, session.data_plane.settings.max_bytes))
    return create_result_response(await jobs.load_result(job), request.headers.get("accept", ""), session)


@router.delete("/{job_id}", status_code=204)
async def delete_job(job_id: str, request: Request, caller: AuthenticatedCaller) -> None:
    """Cancel a job and delete its files."""
    await request.app.state.jobs.delete_job(job_id, caller)


def _create_job_response(job: Job, status: int, headers: dict[str, str]) -> Response:
    body = {
        "id": job.id,
        "status": job.status,
        "progress": job.progress,
        "expires_at": job.expires_at.isoformat(timespec="seconds").replace("+00:00", "Z"),
        "error": create_problem(*job.error) if job.error else None,
    }
    if not job.is_finished:
        headers["Retry-After"] = "1"
    return JSONResponse(body, status, headers | {"Cache-Control": "no-store"})
