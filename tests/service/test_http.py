import base64
import email
import json

import httpx
import numpy as np
import psutil
import pytest
from PIL import ExifTags, Image

import rigatino
from rigatino.schemas.options import FILE_FIELDS
from tests.helpers.images import create_box_mask, create_photo, encode_image, open_image


def test_a_real_server_gives_what_the_library_gives(server, inpainter):
    response = server.post(maps="review").json()
    expected = inpainter.inpaint(encode_image(create_photo()), create_box_mask(), maps="review")
    assert base64.b64decode(response["image"]) == expected.image
    assert base64.b64decode(response["uncertainty"]) == expected.uncertainty
    assert base64.b64decode(response["maps"]["review"]) == expected.maps["review"]
    assert (response["media_type"], response["width"], response["height"], response["seed"]) == (
        "image/png",
        128,
        96,
        0,
    )
    assert response["regions"][0].keys() >= {"box", "pixels", "uncertainty", "style_consistency", "needs_review"}
    assert {"decode", "propose", "refine", "texture", "encode"} <= response["timings_ms"].keys()


def test_the_client_gives_the_same_result_and_errors(server, inpainter):
    options = {"maps": ["heatmap", "epistemic"], "invert_mask": True, "texture": 0.5}
    with rigatino.Client(server.url) as client:
        remote, local = (
            entry_point.inpaint(create_photo(), ~create_box_mask(), **options) for entry_point in (client, inpainter)
        )
        assert remote.model_dump(exclude={"timings_ms"}) == local.model_dump(exclude={"timings_ms"})
        with pytest.raises(rigatino.UnsupportedPictureError):
            client.inpaint(b"text", create_box_mask())


def test_the_image_alone_with_warnings_in_a_header(server):
    response = server.post(mask=encode_image(create_box_mask(48, 64)), headers={"Accept": "image/*"}, format="webp")
    assert response.headers["content-type"] == "image/webp"
    assert open_image(response.content).size == (128, 96)
    assert "64×48" in json.loads(response.headers["rigatino-warnings"])[0]


@pytest.mark.parametrize("accept", ["multipart/mixed", "application/json"])
def test_big_responses_stream_whole(server, accept):
    noise, mask = (
        np.random.default_rng(0).integers(256, size=(1200, 1600, 3), dtype=np.uint8),
        np.zeros((1200, 1600), bool),
    )
    mask[5, 5] = True
    response = server.post(encode_image(noise, compress_level=0), encode_image(mask), {"Accept": accept})
    if accept == "application/json":
        image = base64.b64decode(response.json()["image"])
    else:
        head = f"Content-Type: {response.headers['content-type']}\r\n\r\n".encode()
        summary, image, _ = (
            part.get_payload(decode=True) for part in email.message_from_bytes(head + response.content).get_payload()
        )
        assert json.loads(summary)["width"] == 1600
    assert np.array_equal(np.array(open_image(image))[~mask], noise[~mask])


IMAGE, MASK = encode_image(create_photo()), encode_image(create_box_mask())
FORM = {"Content-Type": "multipart/form-data; boundary=b"}
TRUNCATED_FORM = b'--b\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n' + IMAGE


@pytest.mark.parametrize(
    ("request_arguments", "status", "cause"),
    [
        ({"json": {"image": "x"}}, 400, "multipart/form-data"),
        ({"content": b"no boundary here", "headers": FORM}, 400, "form"),
        ({"content": TRUNCATED_FORM, "headers": FORM}, 400, "truncated"),
        ({"files": {"image": IMAGE, "mask": MASK}, "params": {"metdata": "strip"}}, 422, "metdata"),
        ({"files": {"image": IMAGE, "mask": MASK}, "params": {"seed": 1}, "data": {"seed": 2}}, 422, "'seed' was sent"),
        ({"content": b"x", "headers": {"Content-Type": "multipart/form-data"}}, 400, "boundary"),
        ({"files": {"image": IMAGE[:500], "mask": MASK}}, 400, "corrupt"),
        ({"files": {"image": b"text", "mask": MASK}}, 415, "image is not an image"),
        ({"files": {"image": IMAGE, "mask": b"text"}}, 415, "mask is not an image"),
        ({"files": {"mask": MASK}}, 422, "`image`"),
        ({"files": {"mask": MASK}, "data": {"image": "photo.png"}}, 422, "must be a file"),
        ({"files": {"image": IMAGE, "msak": MASK}}, 422, "msak"),
        ({"files": [("image", IMAGE), ("image", IMAGE)]}, 422, "twice"),
        ({"files": {"image": IMAGE, "mask": MASK}, "data": {"strength": "1"}}, 422, "strength"),
        ({"files": {"image": IMAGE, "mask": MASK}, "data": {"iterations": "5"}}, 422, "iterations"),
        ({"files": {"image": IMAGE, "mask": encode_image(create_box_mask(50, 50))}}, 422, "50×50"),
        ({"files": {"image": IMAGE, "mask": MASK}, "headers": {"Origin": "https://app.example"}}, 403, "CORS"),
    ],
    ids=lambda value: value if isinstance(value, int | str) else "",
)
def test_bad_requests_get_a_problem_that_names_the_cause(server, request_arguments, status, cause):
    response = httpx.post(f"{server.url}/inpaint", **request_arguments)
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert cause in response.json()["detail"]


def test_options_in_the_query_string_are_obeyed(server):
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "private"
    files = {"image": encode_image(create_photo(), "JPEG", exif=exif), "mask": MASK}
    for query, expected_artist in (("", "private"), ("?metadata=strip", None)):
        response = httpx.post(f"{server.url}/inpaint{query}", files=files, headers={"Accept": "image/*"}, timeout=120)
        assert open_image(response.content).getexif().get(ExifTags.Base.Artist) == expected_artist


def test_protected_pixels_and_earlier_uncertainty_are_file_fields(server):
    protected, previous = np.zeros((96, 128), bool), np.zeros((96, 128), np.uint16)
    protected[:, 80:], previous[:5, :5] = True, 9000
    files = {"image": IMAGE, "mask": MASK, "protect": encode_image(protected)}
    files["previous_uncertainty"] = encode_image(previous)
    response = httpx.post(f"{server.url}/inpaint", files=files, data={"grow_mask": 0}, timeout=120).json()
    uncertainty = np.array(open_image(base64.b64decode(response["uncertainty"])))
    assert np.array_equal(uncertainty > 0, (create_box_mask() & ~protected) | (previous > 0))


def test_masks_returns_the_union_without_filling(server):
    fields = {"boxes": "0,0,10,20", "grow_mask": 0}
    response = httpx.post(f"{server.url}/masks", files={"image": IMAGE, "mask": MASK}, data=fields, timeout=120)
    expected = create_box_mask()
    expected[:20, :10] = True
    assert (response.headers["content-type"], response.headers["rigatino-width"]) == ("image/png", "128")
    assert np.array_equal(np.array(open_image(response.content)) > 0, expected)


def test_preview_obeys_its_own_fields_and_reports_the_full_size(server):
    fields = {"max_side": 32, "lossless": True}
    response = httpx.post(f"{server.url}/preview", files={"image": IMAGE}, data=fields, timeout=120)
    assert (open_image(response.content).format, open_image(response.content).size) == ("PNG", (32, 24))
    assert (response.headers["rigatino-width"], response.headers["rigatino-height"]) == ("128", "96")


def test_every_listed_model_can_be_requested(server):
    models = httpx.get(f"{server.url}/models").json()["models"]
    assert models[0].keys() >= {"name", "version", "calibrated"}
    assert {server.post(model=model["name"]).status_code for model in models} == {200}


def test_an_unknown_route_or_method_gets_a_problem(server):
    for path, status in (("/unknown", 404), ("/inpaint", 405)):
        response = httpx.get(server.url + path)
        assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")


def test_probes_and_description(server):
    assert [httpx.get(f"{server.url}/{path}").status_code for path in ("livez", "readyz")] == [200, 200]
    operation = httpx.get(f"{server.url}/openapi.json").json()["paths"]["/inpaint"]["post"]
    fields = operation["requestBody"]["content"]["multipart/form-data"]["schema"]["properties"]
    assert fields.keys() == {*FILE_FIELDS, *rigatino.Options.model_fields}


def test_metrics_count_stages_and_never_label_a_path(server):
    series = 'rigatino_stage_seconds_count{mode="fast",stage="propose"}'
    before = server.get_metric(series)
    server.post(mode="fast")
    assert httpx.get(f"{server.url}/made-up-path").status_code == 404
    assert server.get_metric(series) == before + 1
    assert server.get_metric("rigatino_request_seconds_count") > 0
    assert "made-up-path" not in httpx.get(f"{server.url}/metrics").text


def test_logs_are_json_with_a_request_id_and_no_file_name(server):
    server.post(("private-name.png", IMAGE), headers={"X-Request-ID": "abc-123"})
    entries = [json.loads(line) for line in server.log_path.read_text().splitlines()]
    assert [entry["status"] for entry in entries if entry.get("request_id") == "abc-123"] == [200]
    assert any("ONNX Runtime on the CPU" in entry["message"] for entry in entries)
    assert "private-name" not in server.log_path.read_text()


def test_it_listens_on_loopback_and_connects_nowhere(server):
    server.post()
    connections = psutil.Process(server.process.pid).net_connections()
    assert {(c.laddr.ip, c.laddr.port) for c in connections} == {("127.0.0.1", httpx.URL(server.url).port)}
