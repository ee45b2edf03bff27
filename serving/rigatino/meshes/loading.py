"""Reads the triangles that show a mesh's selected texture, through trimesh."""

import io
import math
import re
from typing import Any, NamedTuple

import numpy as np

from rigatino.errors import UnsupportedPictureError
from rigatino.imaging.codecs import glb, obj
from rigatino.imaging.codecs.base import translate_errors
from rigatino.imaging.image import TexturedMesh
from rigatino.imaging.metadata.limits import check_limit

MAX_TRIANGLES = 5_000_000
_MAX_NODES = 10_000
_TRIANGLE_MODES = (4, 5, 6)
_COORDINATE_ATTRIBUTE = "_UV"  # trimesh returns custom attributes without loading any material


class Triangles(NamedTuple):
    positions: np.ndarray  # (T, 3 corners, 3) float64
    coordinates: np.ndarray  # (T, 3 corners, 2) float64: x and y from the texture's top left, as fractions of its size


def load_triangles(mesh: TexturedMesh) -> Triangles:
    """Raises UnsupportedPictureError if trimesh is not installed."""
    try:
        import trimesh
    except ImportError as error:
        raise UnsupportedPictureError(
            "Meshes need the `mesh` extra. Run `pip install '.[mesh]'` in Rigatino's checkout."
        ) from error
    with translate_errors("image", mesh.format):
        if isinstance(mesh, glb.MeshFile):
            parts = _load_glb(trimesh, mesh)
        else:
            assert isinstance(mesh, obj.MeshFile)
            parts = _load_obj(trimesh, mesh)
        if not parts:
            raise UnsupportedPictureError("No triangle of the mesh has coordinates in its color texture.")
        triangles = Triangles(*(np.concatenate(arrays, dtype=np.float64) for arrays in zip(*parts, strict=True)))
        check_limit("geometry", len(triangles.positions), MAX_TRIANGLES, "triangles")
        if not all(np.isfinite(array).all() for array in triangles):
            raise ValueError("a vertex is not finite")
    return triangles


def _load_glb(trimesh: Any, mesh: glb.MeshFile) -> list[Triangles]:
    scene = trimesh.load_scene(io.BytesIO(glb.pack_chunks(_select_geometry(mesh), mesh.buffer)), "glb", process=False)
    parts = {}
    for node in scene.graph.nodes_geometry:
        transform, name = scene.graph[node]
        if name not in parts:  # further instances show the same texels
            geometry = scene.geometry[name]
            coordinates = np.asarray(geometry.vertex_attributes[_COORDINATE_ATTRIBUTE], np.float64)
            matrix = np.array(geometry.metadata["matrix"])
            coordinates = coordinates @ matrix[:, :2].T + matrix[:, 2]
            positions = trimesh.transform_points(geometry.vertices, transform)
            parts[name] = Triangles(positions[geometry.faces], coordinates[geometry.faces])
    return list(parts.values())


def _select_geometry(mesh: glb.MeshFile) -> glb.JsonObject:
    """Return a document with only the primitives that show the texture, one per mesh, and no reference to a file."""
    document = mesh.document
    accessors, meshes, primitive_indices = list[glb.JsonObject](), list[glb.JsonObject](), []

    def add_accessor(index: int) -> int:
        accessors.append(document["accessors"][index])
        if "sparse" in accessors[-1] or "bufferView" not in accessors[-1]:
            raise UnsupportedPictureError("The GLB's geometry has sparse accessors. Export it without them.")
        return len(accessors) - 1

    for source_mesh in document.get("meshes", ()):
        first_index = len(meshes)
        for primitive in source_mesh["primitives"]:
            reference, mode = mesh.references.get(primitive.get("material")), primitive.get("mode", 4)
            if reference is None or mode not in _TRIANGLE_MODES:
                continue
            transform = reference.get("extensions", {}).get("KHR_texture_transform", {})
            name = f"TEXCOORD_{transform.get('texCoord', reference.get('texCoord', 0))}"
            if name not in primitive["attributes"]:
                continue
            attributes = {"POSITION": add_accessor(primitive["attributes"]["POSITION"])}
            attributes[_COORDINATE_ATTRIBUTE] = add_accessor(primitive["attributes"][name])
            extras = {"matrix": _create_coordinate_matrix(transform, accessors[-1])}
            selected = {"mode": mode, "attributes": attributes}
            if "indices" in primitive:
                selected["indices"] = add_accessor(primitive["indices"])
            meshes.append({"primitives": [selected], "extras": extras})
        primitive_indices.append(range(first_index, len(meshes)))
    # Accessors and views can overlap, so the file's size does not bound theirs.
    check_limit("geometry", sum(abs(accessor["count"]) for accessor in accessors), 9 * MAX_TRIANGLES, "vertices")
    used_views = {accessor["bufferView"] for accessor in accessors}
    views = [
        {**view, "byteLength": view["byteLength"] if index in used_views else 0}
        for index, view in enumerate(document.get("bufferViews", ()))
    ]
    check_limit("geometry", sum(abs(view["byteLength"]) for view in views), 2 * len(mesh.buffer))
    nodes = _create_nodes(document.get("nodes", []), primitive_indices)
    children = {child for node in nodes for child in node["children"]}
    scenes = [{"nodes": [index for index in range(len(nodes)) if index not in children]}]
    return {"bufferViews": views, "accessors": accessors, "meshes": meshes, "nodes": nodes, "scenes": scenes}


def _create_nodes(source_nodes: list[glb.JsonObject], primitive_indices: list[range]) -> list[glb.JsonObject]:
    """Copy the node hierarchy, with one child node for each selected primitive."""
    nodes = [
        {key: node[key] for key in ("matrix", "translation", "rotation", "scale") if key in node}
        | {"children": list(node.get("children", ()))}
        for node in source_nodes
    ]
    for index, node in enumerate(source_nodes):
        for mesh_index in primitive_indices[node["mesh"]] if "mesh" in node else ():
            nodes[index]["children"].append(len(nodes))
            nodes.append({"mesh": mesh_index, "children": []})
            check_limit("scene", len(nodes), _MAX_NODES, "nodes")
    return nodes


def _create_coordinate_matrix(transform: glb.JsonObject, accessor: glb.JsonObject) -> list[list[float]]:
    """Return the 2×3 matrix of KHR_texture_transform, including the normalization of integer coordinates."""
    divisor = (
        {5120: 127, 5121: 255, 5122: 32767, 5123: 65535}[accessor["componentType"]] if accessor.get("normalized") else 1
    )
    x_scale, y_scale = (scale / divisor for scale in transform.get("scale", (1, 1)))
    x_offset, y_offset = transform.get("offset", (0, 0))
    cosine, sine = math.cos(transform.get("rotation", 0)), math.sin(transform.get("rotation", 0))
    return [[cosine * x_scale, sine * y_scale, x_offset], [-sine * x_scale, cosine * y_scale, y_offset]]


def _load_obj(trimesh: Any, mesh: obj.MeshFile) -> list[Triangles]:
    preamble, *sections = re.split(r"\nusemtl[ \t]+([^\r\n]*)", "\n" + mesh.read_geometry())
    materials = [mesh.materials[0] if not sections else None, *(name.strip() for name in sections[::2])]
    text = "".join(
        section if material in mesh.materials else re.sub(r"\nf[ \t][^\n]*", "", section)
        for material, section in zip(materials, [preamble, *sections[1::2]], strict=True)
    )
    check_limit("geometry", text.count("\nf"), MAX_TRIANGLES, "triangles")
    check_limit("geometry", text.count("/"), 6 * MAX_TRIANGLES, "indices")
    loaded = trimesh.exchange.obj.load_obj(io.BytesIO(text.encode("utf-8", "replace")), skip_materials=True)
    parts = []
    for geometry in loaded.get("geometry", {}).values():
        if geometry["visual"] is not None and geometry["visual"].uv is not None:
            faces = trimesh.geometry.triangulate_quads(geometry["faces"])
            coordinates = geometry["visual"].uv[:, :2] * (1, -1) + (0, 1)  # OBJ's origin is at the bottom
            parts.append(Triangles(geometry["vertices"][faces], coordinates[faces]))
    return parts
