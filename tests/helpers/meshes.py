"""Synthetic textured meshes with known ground truth."""

import io
import zipfile
from typing import NamedTuple

import cv2
import numpy as np
import trimesh
from PIL import Image

from tests.helpers.images import encode_image

GUTTER = 2


class SyntheticMesh(NamedTuple):
    vertices: np.ndarray  # (V, 3)
    coordinates: np.ndarray  # (V, 2), from the texture's top left
    faces: np.ndarray
    texel_points: np.ndarray  # (H, W, 3): each texel's point in space
    is_on_surface: np.ndarray  # (H, W); false in the gutters


def map_to_vase(u, v):
    radius = 0.5 + 0.15 * np.sin(5 * v)
    return np.stack([radius * np.cos(2 * np.pi * u), 2 * v - 1, radius * np.sin(2 * np.pi * u)], axis=-1)


def list_charts(shape_name):
    """Return nine or six functions from the unit square to points in space."""
    if shape_name == "vase":
        return [lambda u, v, i=i: map_to_vase((u + i % 3) / 3, (v + i // 3) / 3) for i in range(9)]

    def map_to_side(u, v, side):
        points = np.roll(np.stack([2 * u - 1, 2 * v - 1, np.full_like(u, side % 2 * 2 - 1)], axis=-1), side // 2, -1)
        return points / (np.linalg.norm(points, axis=-1, keepdims=True) if shape_name == "sphere" else 1.4)

    return [lambda u, v, side=side: map_to_side(u, v, side) for side in range(6)]


def create_mesh(shape_name, cell_size=96, division_count=12, seed=0, max_tilt=0.15):
    """Return a "vase", "sphere" or "cube" whose charts are shuffled, mirrored, rotated and scaled in a 3×3 atlas."""
    generator, charts = np.random.default_rng(seed), list_charts(shape_name)
    texel_points, is_on_surface = np.zeros((3 * cell_size, 3 * cell_size, 3)), np.zeros((3 * cell_size,) * 2, bool)
    vertices, coordinates, faces = [], [], []
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, division_count + 1)] * 2), axis=-1).reshape(-1, 2)
    quads = np.arange(len(grid)).reshape(division_count + 1, -1)[:-1, :-1].reshape(-1, 1)
    triangles = (quads + np.array([0, 1, division_count + 2, 0, division_count + 2, division_count + 1])).reshape(-1, 3)
    texel_centers = np.stack(np.meshgrid(*[np.arange(cell_size) + 0.5] * 2), axis=-1)
    for chart, cell in zip(charts, generator.permutation(9), strict=False):
        angle = generator.integers(4) * np.pi / 2 + generator.uniform(-max_tilt, max_tilt)
        matrix = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * (
            generator.choice([-1, 1]),
            1,
        )
        matrix *= (cell_size - 2 * GUTTER) / np.abs(matrix[0]).sum()
        origin = np.array([cell % 3, cell // 3]) * cell_size
        faces.append(triangles + len(grid) * len(vertices))
        vertices.append(chart(*grid.T))
        coordinates.append(((grid - 0.5) @ matrix.T + cell_size / 2 + origin) / (3 * cell_size))
        parameters = (texel_centers - cell_size / 2) @ np.linalg.inv(matrix).T + 0.5
        window = np.s_[origin[1] : origin[1] + cell_size, origin[0] : origin[0] + cell_size]
        texel_points[window] = chart(*np.moveaxis(parameters.clip(0, 1), 2, 0))  # pads the chart into its gutter
        is_on_surface[window] = (np.abs(parameters - 0.5) < 0.5).all(axis=2)
    return SyntheticMesh(*map(np.concatenate, (vertices, coordinates, faces)), texel_points, is_on_surface)


def paint_texture(mesh, photo):
    """Return an atlas with `photo` projected onto the surface from an oblique direction."""
    axes = np.array([[0.8, 0.1, -0.59], [-0.35, 0.87, -0.33]])
    positions = ((mesh.texel_points @ axes.T / 2.4 + 0.5) * photo.shape[1::-1]).astype(np.float32)
    return cv2.remap(photo, positions, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def create_seam_mask(mesh, radius, seed=0, half_width=None):
    """Return a disk around a point on a seam, including its gutters. With `half_width`, a scratch across that disk."""
    is_border = mesh.is_on_surface & ~cv2.erode(mesh.is_on_surface.view(np.uint8), np.ones((3, 3))).view(bool)
    candidates = mesh.texel_points[is_border & (np.abs(mesh.texel_points[..., 1]) < 0.8)]
    generator = np.random.default_rng(seed)
    center = candidates[generator.integers(len(candidates))]
    offsets, normal = mesh.texel_points - center, np.cross(center, generator.standard_normal(3))
    is_in_scratch = np.abs(offsets @ normal) < (half_width or np.inf) * np.linalg.norm(normal)
    return is_in_scratch & (np.linalg.norm(offsets, axis=2) < radius)


def create_seam_crack(mesh, radius, width, seed=0):
    """Return the part of `create_seam_mask` that is within `width` texels of a chart's border."""
    depth = cv2.distanceTransform(mesh.is_on_surface.view(np.uint8), cv2.DIST_L2, 3)
    return create_seam_mask(mesh, radius, seed) & (depth <= width)


def create_trimesh(mesh, texture, **other_textures):
    image = texture if isinstance(texture, Image.Image) else Image.fromarray(texture)
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=image, **other_textures)
    visual = trimesh.visual.TextureVisuals(uv=mesh.coordinates * (1, -1) + (0, 1), material=material)
    return trimesh.Trimesh(mesh.vertices, mesh.faces, visual=visual, process=False)


def encode_glb(mesh, texture, **other_textures):
    return create_trimesh(mesh, texture, **other_textures).export(file_type="glb")


def create_obj_files(mesh, texture, reference="textures/my color.png"):
    lines = ["mtllib vase.mtl", "usemtl paint"]
    lines += [f"v {x:.7f} {y:.7f} {z:.7f}" for x, y, z in mesh.vertices]
    lines += [f"vt {u:.7f} {1 - v:.7f}" for u, v in mesh.coordinates]
    lines += [f"f {a}/{a} {b}/{b} {c}/{c}" for a, b, c in mesh.faces + 1]
    return {
        "vase.obj": "\r\n".join(lines).encode(),
        "vase.mtl": f"newmtl paint\r\nmap_Kd {reference}\r\nmap_Bump -bm 0.5 bump.png\r\n".encode(),
        "textures/my color.png": encode_image(texture),
        "bump.png": encode_image(texture[..., 0]),
    }


def encode_zip(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()
