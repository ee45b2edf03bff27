import base64

import httpx
import numpy as np
import pytest

from tests.helpers.images import create_box_mask, create_photo, encode_image, open_image

IMAGE, MASK = encode_image(create_photo()), encode_image(create_box_mask())
# What IOPaint's own page sends with an erase model, in part.
TUNING = {"hd_strategy": "Crop", "ldm_steps": 25, "prompt": "", "negative_prompt": "blurry", "sd_seed": -1}


def encode_base64(content):
    return base64.b64encode(content).decode()


def post_request(server, **fields):
    body = {"image": encode_base64(IMAGE), "mask": encode_base64(MASK)} | fields
    return httpx.post(f"{server.url}/api/v1/inpaint", json=body, timeout=120)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        TUNING | {"paint_by_example_example_image": None},
        {"image": f"data:image/png;base64,{encode_base64(IMAGE)}", "mask": f"data:;base64,{encode_base64(MASK)}"},
        {"image": base64.encodebytes(IMAGE).decode(), "mask": encode_base64(MASK).rstrip("=")},
    ],
    ids=["base64", "tuning fields", "data URLs", "line breaks and no padding"],
)
def test_the_response_is_the_image_that_inpaint_returns(server, fields):
    response = post_request(server, **fields)
    assert (response.status_code, response.headers["content-type"]) == (200, "image/png")
    assert response.headers["x-seed"].isdecimal()
    assert response.content == server.post(headers={"Accept": "image/*"}).content


def test_the_translucent_brush_of_its_page_is_a_mask(server):
    canvas = np.zeros((96, 128, 4), np.uint8)
    canvas[create_box_mask()] = (255, 204, 0, 187)
    assert post_request(server, mask=encode_base64(encode_image(canvas))).content == post_request(server).content


def test_a_mask_that_covers_most_of_the_image_is_not_taken_as_inverted(server):
    response = post_request(server, mask=encode_base64(encode_image(~create_box_mask())))
    changed = (np.array(open_image(response.content)) != create_photo()).any(axis=-1)
    assert changed[~create_box_mask()].mean() > 0.9


def test_a_jpeg_stays_a_jpeg(server):
    response = post_request(server, image=encode_base64(encode_image(create_photo(), "JPEG")))
    assert (response.headers["content-type"], open_image(response.content).format) == ("image/jpeg", "JPEG")


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"prompt": "a red door"}, 422, "`prompt`"),
        ({"paint_by_example_example_image": "AAAA"}, 422, "paint_by_example_example_image"),
        ({"mask": None}, 422, "mask"),
        ({"image": "é"}, 400, "`image`"),
        ({"image": encode_base64(b"text")}, 415, "image"),
        ({"unused": [0] * 20_000}, 413, "JSON values"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_have_its_format_and_name_the_cause(server, fields, status, cause):
    response = post_request(server, **fields)
    assert response.status_code == status
    assert response.json().keys() == {"error", "detail", "body", "errors"}
    assert cause in response.json()["errors"]


def test_a_body_that_is_not_json_is_rejected(server):
    assert httpx.post(f"{server.url}/api/v1/inpaint", content=b"[" * 100_000).status_code == 422


def test_clients_can_list_the_model(server):
    model = httpx.get(f"{server.url}/api/v1/model").json()
    assert model["need_prompt"] is False
    assert httpx.get(f"{server.url}/api/v1/server-config").json()["modelInfos"] == [model]
