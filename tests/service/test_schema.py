import httpx
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.helpers.images import create_box_mask, create_photo, encode_image

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


def test_generated_requests_get_only_the_responses_described(server):
    operation = schemathesis.openapi.from_url(f"{server.url}/openapi.json")["/inpaint"]["POST"]
    statuses = set()

    @settings(max_examples=120, suppress_health_check=list(HealthCheck))
    @given(st.one_of(*(operation.as_strategy(mode) for mode in schemathesis.GenerationMode)), st.booleans())
    def send(case, real_files):
        if real_files and isinstance(case.body, dict):
            case.body |= {"image": encode_image(create_photo()), "mask": encode_image(create_box_mask())}
        statuses.add(case.call_and_validate(checks=CHECKS).status_code)

    send()
    assert {200, 415, 422} <= statuses


def test_the_description_is_valid_and_has_no_dangling_reference(server):
    description = httpx.get(f"{server.url}/openapi.json")
    schemathesis.openapi.from_dict(description.json()).validate()
    assert "#/$defs/" not in description.text
