import io
import json
import sys

import numpy as np
import pytest
import trimesh
from PIL import Image

import rigatino
from rigatino.imaging.codecs import glb
from rigatino.imaging.decoder import decode_image
from rigatino.meshes.loading import load_triangles
from rigatino.meshes.topology import build_surface
from rigatino.pipeline.surface.unfolding import rasterize_triangles, unfold_patch
from tests.helpers.images import compute_psnr, create_photo, encode_image, open_image
from tests.helpers.meshes import (
    SyntheticMesh,
    create_mesh,
    create_obj_files,
    create_seam_mask,
    create_trimesh,
    encode_glb,
    encode_zip,
    paint_texture,
)
from tests.helpers.processes import RIGATINO_COMMAND, run_command

MESH = create_mesh("vase", max_tilt=0)
TEXTURE = paint_texture(MESH, create_photo(256, 256))
MASK = create_seam_mask(MESH, 0.12)
DAMAGED = np.where(MASK[..., None], np.uint8([255, 0, 255]), TEXTURE)
NORMAL_MAP = Image.fromarray(create_photo(32, 32))
GLB = encode_glb(MESH, DAMAGED, normalTexture=NORMAL_MAP)


def load_mesh(content, file_type="glb"):
    return trimesh.load_mesh(io.BytesIO(content), file_type, process=False)


def edit_document(edit, content=GLB):
    mesh = glb.MeshFile(content, None)
    edit(mesh.document)
    return glb.pack_chunks(mesh.document, mesh.buffer)


def get_color_image(document):
    reference = document["materials"][0]["pbrMetallicRoughness"]["baseColorTexture"]
    return document["images"][document["textures"][reference["index"]]["source"]]


@pytest.mark.parametrize("shape_name", ["vase", "sphere", "cube"])
def test_a_patch_is_continuous_on_the_surface_across_seams(shape_name):
    mesh = create_mesh(shape_name)
    image = decode_image(encode_glb(mesh, TEXTURE))
    surface = build_surface(load_triangles(image.surface), image.shape)
    labels = rasterize_triangles(surface.corners, image.shape)
    assert np.array_equal(labels > 0, mesh.is_on_surface)
    row, column = np.argwhere(create_seam_mask(mesh, 0.03) & mesh.is_on_surface)[0]
    patch = unfold_patch(surface, labels[row, column] - 1, row, column, 12, image.shape)
    points = patch.sample(mesh.texel_points)
    steps = np.concatenate([np.linalg.norm(np.diff(points, axis=axis), axis=2).ravel() for axis in (0, 1)])
    assert 0.2 < patch.is_seed_chart.mean() < 0.8
    assert np.quantile(steps, 0.98) < 2.5 * np.median(steps)
    assert np.linalg.norm(points[0, 0] - points[-1, -1]) > 20 * np.median(steps), "the patch is folded"


def test_only_the_masked_texels_change(inpainter):
    result = inpainter.inpaint(GLB, MASK, maps="aleatoric,heatmap")
    expected, actual = load_mesh(GLB), load_mesh(result.image)
    texture = np.array(actual.visual.material.baseColorTexture)
    assert result.media_type == "model/gltf-binary"
    assert np.array_equal(actual.vertices, expected.vertices) and np.array_equal(actual.faces, expected.faces)
    assert np.array_equal(actual.visual.uv, expected.visual.uv)
    assert np.array_equal(actual.visual.material.normalTexture, NORMAL_MAP)
    assert np.array_equal(texture[~MASK], TEXTURE[~MASK])
    assert compute_psnr(texture[MASK], TEXTURE[MASK]) > 18
    assert np.array_equal(result.uncertainty_array() > 0, MASK)
    assert sum(region.pixels for region in result.regions) == MASK.sum()


def test_texels_that_are_far_on_the_surface_have_no_effect(inpainter):
    mesh = create_mesh("vase", cell_size=256, max_tilt=0)
    texture, mask = paint_texture(mesh, create_photo(256, 256)), create_seam_mask(mesh, 0.04)
    is_unrelated = np.linalg.norm(mesh.texel_points - mesh.texel_points[mask].mean(axis=0), axis=2) > 0.9
    scrambled = np.where((is_unrelated | ~mesh.is_on_surface | mask)[..., None], 255 - texture, texture)
    first, second = (inpainter.inpaint(encode_glb(mesh, item), mask).image_array() for item in (texture, scrambled))
    assert np.array_equal(first[mask], second[mask])


def test_a_chart_that_is_masked_entirely_takes_its_neighbors_color(inpainter):
    mesh = create_mesh("cube", cell_size=32, division_count=1, max_tilt=0)
    texture = np.where(mesh.is_on_surface[..., None], np.uint8([200, 60, 20]), np.uint8([0, 0, 255]))
    mask = mesh.is_on_surface & (mesh.texel_points[..., 2] > 0.7)
    actual = inpainter.inpaint(encode_glb(mesh, texture * ~mask[..., None]), mask).image_array()
    assert np.abs(actual[mask].astype(int) - (200, 60, 20)).max() <= 8


def test_a_texture_that_wraps_around_continues_at_its_border(inpainter):
    angles, heights = (grid.ravel() for grid in np.meshgrid(np.linspace(0, 1, 17), [0.0, 1.0]))
    vertices = np.column_stack([np.cos(2 * np.pi * angles), np.sin(2 * np.pi * angles), 3 * heights])
    faces = (np.arange(16)[:, None] + [0, 1, 18, 0, 18, 17]).reshape(-1, 3)
    cylinder = SyntheticMesh(vertices, np.column_stack([angles + 0.5, heights]), faces, None, None)
    texture, mask = create_photo(128, 256), np.zeros((128, 256), bool)
    mask[50:56, :10] = mask[50:56, -10:] = True
    expected = inpainter.inpaint(np.roll(texture, 128, 1), np.roll(mask, 128, 1), grow_mask=0).image_array()
    actual = np.roll(inpainter.inpaint(encode_glb(cylinder, texture), mask).image_array(), 128, 1)
    assert np.abs(actual.astype(int) - expected)[np.roll(mask, 128, 1)].mean() < 8


def test_a_mesh_that_is_masked_entirely_warns(inpainter):
    result = inpainter.inpaint(GLB, MESH.is_on_surface, invert_mask=False)
    assert any("masked entirely" in warning for warning in result.warnings)


def test_revert_and_redo_change_one_region(inpainter):
    first = inpainter.inpaint(GLB, MASK)
    left, top, right, bottom = box = first.regions[0].box
    is_inside = np.zeros_like(MASK)
    is_inside[top:bottom, left:right] = True
    reverted = inpainter.inpaint(GLB, MASK, revert=[box]).image_array()
    assert np.array_equal(reverted, np.where(is_inside[..., None], DAMAGED, first.image_array()))
    changed = (inpainter.inpaint(GLB, MASK, redo=[(*box, 5)]).image_array() != first.image_array()).any(axis=2)
    assert changed.any() and not changed[~is_inside].any()


def test_a_jpeg_texture_keeps_its_blocks(inpainter):
    source = encode_glb(MESH, open_image(encode_image(DAMAGED, "JPEG")))
    changed = (inpainter.inpaint(source, MASK).image_array() != decode_image(source).pixels).any(axis=2)
    assert changed[MASK].mean() > 0.99 and changed.mean() < 0.1


def test_one_of_several_color_textures_must_be_selected(inpainter):
    content = trimesh.Scene([create_trimesh(MESH, DAMAGED), create_trimesh(MESH, 255 - DAMAGED)]).export(
        file_type="glb"
    )
    with pytest.raises(rigatino.InvalidInputError, match="mesh_texture"):
        inpainter.inpaint(content, MASK)
    output = inpainter.inpaint(content, MASK, mesh_texture=1).image
    assert glb.MeshFile(output, 0).read_texture() == glb.MeshFile(content, 0).read_texture()
    assert glb.MeshFile(output, 1).read_texture() != glb.MeshFile(content, 1).read_texture()


def test_texture_transforms_and_node_transforms_apply():
    def add_transforms(document):
        reference = document["materials"][0]["pbrMetallicRoughness"]["baseColorTexture"]
        reference["extensions"] = {"KHR_texture_transform": {"offset": [0.5, 0], "scale": [0.5, 1]}}
        next(node for node in document["nodes"] if "mesh" in node)["scale"] = [1, 2, 1]

    triangles = load_triangles(glb.MeshFile(edit_document(add_transforms), None))
    assert np.allclose(triangles.coordinates, MESH.coordinates[MESH.faces] * (0.5, 1) + (0.5, 0), atol=1e-6)
    assert np.allclose(triangles.positions, MESH.vertices[MESH.faces] * (1, 2, 1), atol=1e-6)


@pytest.mark.parametrize("reference", ["textures/my color.png", "-s 1 1 1 Textures\\My Color.png"])
def test_an_obj_gives_the_same_texture_as_a_glb(inpainter, reference):
    files = {f"scan/{name}": content for name, content in create_obj_files(MESH, DAMAGED, reference).items()}
    result = inpainter.inpaint(encode_zip(files), MASK)
    assert result.media_type == "application/zip"
    assert compute_psnr(result.image_array()[MASK], inpainter.inpaint(GLB, MASK).image_array()[MASK]) > 35


def write_obj_files(directory, **options):
    for name, content in create_obj_files(MESH, DAMAGED, **options).items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(content)
    return directory / "vase.obj"


def test_the_command_line_writes_an_obj_beside_its_source(tmp_path):
    source = write_obj_files(tmp_path)
    (tmp_path / "mask.png").write_bytes(encode_image(MASK))
    run_command(*RIGATINO_COMMAND, "inpaint", source, tmp_path / "mask.png", "-o", tmp_path / "restored.obj")
    restored = trimesh.load_mesh(tmp_path / "restored.obj")
    assert compute_psnr(np.array(restored.visual.material.image)[MASK], TEXTURE[MASK]) > 18
    assert (tmp_path / "restored.obj").read_bytes() == source.read_bytes().replace(b"vase.mtl", b"restored.mtl")
    assert np.array_equal(Image.open(tmp_path / "textures/my color.png"), DAMAGED)
    assert np.array_equal(np.array(Image.open(tmp_path / "restored.uncertainty.png")) > 0, MASK)


def test_http_returns_the_same_mesh(inpainter, server):
    result = rigatino.Client(server.url).inpaint(GLB, MASK)
    assert result.image == inpainter.inpaint(GLB, MASK).image


def test_references_outside_the_upload_are_not_followed(inpainter, tmp_path):
    outside = tmp_path / "outside.png"
    outside.write_bytes(encode_image(TEXTURE))

    def reference_image(document):
        image = get_color_image(document)
        del image["bufferView"]
        image["uri"] = str(outside)

    sources = [edit_document(reference_image), edit_document(lambda item: item["buffers"][0].update(uri=str(outside)))]
    for index, reference in enumerate((str(outside), "../outside.png", outside.as_uri())):
        (tmp_path / str(index)).mkdir()
        sources += [write_obj_files(tmp_path / str(index), reference=reference)]
        sources += [encode_zip(create_obj_files(MESH, TEXTURE, reference))]
    for source in sources:
        with pytest.raises(rigatino.InvalidInputError, match="never followed"):
            inpainter.inpaint(source, MASK)


@pytest.mark.parametrize(
    ("create_file", "error_type", "cause"),
    [
        (lambda: trimesh.creation.box().export(file_type="glb"), rigatino.UnsupportedPictureError, "no color texture"),
        (lambda: create_obj_files(MESH, TEXTURE)["vase.obj"], rigatino.UnsupportedPictureError, "ZIP"),
        (lambda: json.dumps({"asset": {}}).encode(), rigatino.UnsupportedPictureError, "GLB"),
        (lambda: encode_zip({"photo.png": b""}), rigatino.UnsupportedPictureError, "0 OBJ"),
        (lambda: encode_zip({"vase.obj": bytes(2**25)}), rigatino.TooLargeError, "expands"),
        (lambda: GLB[:-100], rigatino.MalformedError, "truncated"),
        (
            lambda: edit_document(lambda item: item.update(extensionsUsed=["KHR_draco_mesh_compression"])),
            rigatino.UnsupportedPictureError,
            "draco",
        ),
    ],
)
def test_unusable_meshes_are_rejected_with_the_cause(inpainter, create_file, error_type, cause):
    with pytest.raises(error_type, match=cause):
        inpainter.inpaint(create_file(), MASK)


def test_a_missing_extra_is_named(inpainter, monkeypatch):
    monkeypatch.setitem(sys.modules, "trimesh", None)
    with pytest.raises(rigatino.UnsupportedPictureError, match="`mesh` extra"):
        inpainter.inpaint(GLB, MASK)
