"""Median latency of complete requests for each generator and entry point, relative to Big LaMa."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from PIL import Image

import rigatino
from benchmarks.baselines import create_lama_runner, measure_telea_ms
from benchmarks.command_line import create_command_line_runner
from benchmarks.timing import measure_median_ms, print_table_header, print_table_row
from rigatino.imaging.discovery import FilePairIndex, list_images
from rigatino_training.data.synthetic_masks import draw_strokes
from tests.helpers.processes import ROOT, start_server, start_triton

STAGES = ("decode", "plan", "propose", "refine", "composite", "texture", "regions", "encode")


def create_sample_sets(directory):
    """Return (image path, mask path) lists by set name: strokes over a third of 256², and the sample's mask at 512²."""
    photo, sample_mask = (Image.open(ROOT / "samples" / name) for name in ("photo.jpg", "mask.png"))
    strokes = [Image.fromarray(draw_strokes(np.random.default_rng(seed), (256, 256), 0.33)) for seed in range(9)]
    sets = {}
    for side, masks in {256: strokes, 512: [sample_mask.resize((512, 512))] * 9}.items():
        image_path = directory / f"{side}.png"
        photo.resize((side, side)).save(image_path)
        sets[f"{side}²"] = [(image_path, directory / f"{side}-{index}.png") for index in range(len(masks))]
        for mask, (_, mask_path) in zip(masks, sets[f"{side}²"], strict=True):
            mask.save(mask_path)
    return sets


def load_sets(directory_pairs):
    sets = {}
    for image_directory, mask_directory in directory_pairs:
        index = FilePairIndex(mask_directory, list_images(mask_directory))
        sets[f"{mask_directory.parent.name}/{mask_directory.name}"] = [
            (path, index.find_match(path.relative_to(image_directory))) for path in list_images(image_directory)
        ]
    return sets


def list_configurations():
    """Return options by row label, for each generator of the repository."""
    names = [spec.name for spec in rigatino.Inpainter().registry.list_specs() if spec.name != "diffusion"]
    configurations = {"`small`, `fast`": {"model": "small", "mode": "fast"}}
    configurations |= {f"`{name}`": {"model": name} for name in names}
    if len(names) > 1:
        configurations["`auto`"] = {}
    return configurations | {"`diffusion`": {"proposal": "diffusion"}}


def measure_beside_peer(function, argument_lists, run_peer, round_count):
    """Return the medians of the duration, the peer's duration and their ratio.

    The two alternate, so that a change of the host's speed affects both.
    """
    rounds = [
        (measure_median_ms(function, argument_lists), measure_median_ms(run_peer, [()], warm_up=False))
        for _ in range(round_count)
    ]
    return np.median([(duration, peer_duration, peer_duration / duration) for duration, peer_duration in rounds], 0)


def measure_throughput(client, file_pairs, client_count, request_count=32):
    def send_request(index):
        client.inpaint(*file_pairs[index % len(file_pairs)], model="small")

    start = time.perf_counter()
    with ThreadPoolExecutor(client_count) as executor:
        list(executor.map(send_request, range(request_count)))
    return request_count / (time.perf_counter() - start)


def print_stage_table(sets):
    print_table_header("ms with `small`", *STAGES)
    for set_name, file_pairs in sets.items():
        timings = [rigatino.inpaint(*pair, model="small").timings_ms for pair in file_pairs[:9]]
        print_table_row(set_name, *(statistics.median(row.get(stage, 0.0) for row in timings) for stage in STAGES))


def run_benchmark(sets, directory, quick, compare_python):
    run_command_line = create_command_line_runner(directory)
    notes = []
    with (
        start_server(directory) as server,
        start_triton(directory) as triton,
        start_server(directory, triton_url=triton.grpc_address) as gateway,
    ):
        client, gateway_client = (rigatino.Client(item.url, jobs=False) for item in (server, gateway))
        print_table_header("set", "model", "HTTP", "LaMa", "× LaMa", "HTTP on Triton", "Python", "cold command line")
        for set_name, file_pairs in sets.items():
            side = 8 * -(-max(Image.open(file_pairs[0][0]).size) // 8)
            run_lama = create_lama_runner(side)
            subset, cold_starts = file_pairs[: 3 if quick else 9], file_pairs[:1] * (1 if quick else 5)
            for label, options in list_configurations().items():
                requests = file_pairs if options.get("model") == "small" or not quick else file_pairs[:9]
                send_request = partial(client.inpaint, **options)
                http_ms, lama_ms, ratio = measure_beside_peer(send_request, requests, run_lama, 3 if quick else 7)
                triton_ms = measure_median_ms(partial(gateway_client.inpaint, **options), subset)
                python_ms = measure_median_ms(partial(rigatino.inpaint, **options), requests)
                cold_ms = measure_median_ms(partial(run_command_line, **options), cold_starts, warm_up=not quick)
                print_table_row(set_name, label, http_ms, lama_ms, f"{ratio:.1f}", triton_ms, python_ms, cold_ms)
            rates = ", ".join(f"{measure_throughput(client, file_pairs, count):.1f}/s for {count}" for count in (1, 8))
            notes.append(
                f"{set_name}: Telea {measure_telea_ms(file_pairs):.0f} ms. Throughput with `small`: {rates} clients."
            )
    print("", *notes, sep="\n")
    print_stage_table(sets)
    if compare_python:
        set_name, file_pairs = next(iter(sets.items()))
        runners = run_command_line, create_command_line_runner(directory, compare_python)
        current_ms, other_ms = (measure_median_ms(runner, file_pairs[:5]) for runner in runners)
        print(f"\nCold command line, defaults, {set_name}: {current_ms:,.0f} ms; compared version {other_ms:,.0f} ms.")
