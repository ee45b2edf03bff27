"""Latency of each feature through HTTP, Python and the command line, on a small and a large image."""

import base64
from functools import partial

import cv2
import httpx
import numpy as np
import tifffile
from PIL import Image

import rigatino
from benchmarks.command_line import create_command_line_runner
from benchmarks.timing import measure_median_ms, print_table_header, print_table_row
from rigatino_training.data.synthetic_masks import draw_cracks
from tests.helpers.meshes import create_mesh, create_seam_mask, encode_glb, paint_texture
from tests.helpers.processes import start_server
from tests.helpers.stacks import create_stack, quantize

SMALL_SIZE, LARGE_SIZE = (512, 384), (2048, 1536)


def create_inputs(photo, size, directory):
    """Write the input files, and return the (image path, mask path, options) of each feature by row label."""
    directory.mkdir()
    width, height = size
    pixels = cv2.resize(photo, size, interpolation=cv2.INTER_AREA)

    def save_image(name, array):
        Image.fromarray(array).save(directory / name, quality=92, compress_level=1)
        return directory / name

    left, top, right, bottom = width // 2, height // 2, width * 5 // 8, height * 2 // 3
    mask = np.zeros((height, width), bool)
    mask[top:bottom, left:right] = True
    image_path, mask_path = save_image("photo.jpg", pixels), save_image("mask.png", mask)
    protect_path = save_image("protect.png", np.roll(mask, width // 8, axis=1))
    previous_path = save_image("previous.png", np.roll(mask, -width // 16, axis=1) * np.uint16(6000))

    scratches = draw_cracks(np.random.default_rng(0), (height, width), 0.003)
    scratched_path = save_image("scratched.png", np.where(scratches[..., None], 255, pixels))
    caption = cv2.putText(pixels.copy(), "2024-06-01 12:30", (left, bottom), 0, width / 800, (255,) * 3, width // 400)
    page = np.full_like(pixels, 255)
    page[::24] = page[:, ::96] = 0
    stack_path = directory / "stack.tif"
    tifffile.imwrite(stack_path, quantize(create_stack(pixels)), photometric="minisblack", planarconfig="contig")
    mesh, mesh_path = create_mesh("vase", cell_size=height // 3), directory / "vase.glb"
    mesh_path.write_bytes(encode_glb(mesh, paint_texture(mesh, pixels)))
    seam_path = save_image("seam.png", create_seam_mask(mesh, 0.15))
    return {
        "mask file, `grow_mask=0`": (image_path, mask_path, {"grow_mask": 0}),
        "mask file": (image_path, mask_path, {}),
        "`boxes`": (image_path, None, {"boxes": f"{left},{top},{right},{bottom}"}),
        "`polygons`": (image_path, None, {"polygons": f"{left},{top},{right},{top},{right},{bottom}"}),
        "`select_points`": (image_path, None, {"select_points": f"{left},{top}"}),
        "`detect=defects`": (scratched_path, None, {"detect": "defects"}),
        "`detect=text`": (save_image("caption.jpg", caption), None, {"detect": "text"}),
        "`protect`": (image_path, mask_path, {"protect": protect_path}),
        "`previous_uncertainty`": (image_path, mask_path, {"previous_uncertainty": previous_path}),
        "`maps=mask,layer`": (image_path, mask_path, {"maps": "mask,layer"}),
        "`extend`, an eighth of the width": (image_path, None, {"extend": f"0,0,{width // 8},0"}),
        "ruled page": (save_image("page.png", page), mask_path, {}),
        "16 bands": (stack_path, mask_path, {}),
        "16 bands, 8 of them damaged": (stack_path, mask_path, {"bands": "0,1,2,3,4,5,6,7"}),
        "GLB with a square texture": (mesh_path, seam_path, {}),
    }


def send_iopaint_request(url, image_path, mask_path):
    paths = {"image": image_path, "mask": mask_path}
    body = {name: base64.b64encode(path.read_bytes()).decode() for name, path in paths.items()}
    httpx.post(f"{url}/api/v1/inpaint", json=body, timeout=600).raise_for_status()


def measure_sizes(function, inputs_by_size, repeat_count, warm_up):
    """Return "SMALL; LARGE" in ms. Only the small input is repeated, and it warms up the large one."""
    (*small_paths, small_options), (*large_paths, large_options) = inputs_by_size
    small_ms = measure_median_ms(partial(function, **small_options), [small_paths] * repeat_count, warm_up)
    large_ms = measure_median_ms(partial(function, **large_options), [large_paths], warm_up=False)
    return f"{small_ms:,.0f}; {large_ms:,.0f}"


def run_benchmark(photo, directory, quick):
    small, large = (create_inputs(photo, size, directory / f"{size[0]}") for size in (SMALL_SIZE, LARGE_SIZE))
    repeat_count = 1 if quick else 5
    title = "ms at {}×{}; at {}×{}".format(*SMALL_SIZE, *LARGE_SIZE)
    with start_server(directory) as server:
        client = rigatino.Client(server.url, jobs=False)
        runners = [(client.inpaint, True), (rigatino.inpaint, True), (create_command_line_runner(directory), False)]
        print_table_header(title, "HTTP", "Python", "cold command line")
        for label, inputs in small.items():
            try:
                cells = [measure_sizes(run, (inputs, large[label]), repeat_count, warm) for run, warm in runners]
            except rigatino.RigatinoError as error:
                cells = [f"not run: {error}", None, None]
            print_table_row(label, *cells)
        routes = {
            "asynchronous job": rigatino.Client(server.url, jobs=True).inpaint,
            "`POST /masks`": client.create_mask,
            "`POST /api/v1/inpaint`": partial(send_iopaint_request, server.url),
        }
        for label, send in routes.items():
            cell = measure_sizes(send, (small["mask file"], large["mask file"]), repeat_count, warm_up=True)
            print_table_row(label, cell, None, None)
