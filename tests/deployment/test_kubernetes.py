import json
import os

import httpx
import pytest
import yaml

import rigatino
from tests.helpers.kubernetes import (
    create_permissive_definition,
    is_custom_resource,
    render_manifests,
    start_api_server,
    validate_custom_resources,
)
from tests.helpers.processes import ROOT

DIRECTORIES = ["k8s", *(f"k8s/overlays/{path.name}" for path in sorted((ROOT / "k8s/overlays").iterdir()))]
PRIVATE_PATHS = {"/metrics", "/livez", "/readyz"}


@pytest.fixture(scope="module")
def production():
    return render_manifests("k8s/overlays/production")


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory, production):
    definitions = [create_permissive_definition(item) for item in production.values() if is_custom_resource(item)]
    with start_api_server(tmp_path_factory.mktemp("cluster")) as run_kubectl:
        run_kubectl("apply", "-f", "-", input=yaml.dump_all(definitions))
        run_kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield run_kubectl


def get_pod_spec(objects, name="rigatino"):
    return objects["Deployment", name]["spec"]["template"]["spec"]


def get_environment(objects, name="rigatino"):
    return {entry["name"]: entry for entry in get_pod_spec(objects, name)["containers"][0]["env"]}


def find_route_rule(objects, path):
    for rule in objects["HTTPRoute", "rigatino"]["spec"]["rules"]:
        for match in rule["matches"]:
            value, is_prefix = match["path"]["value"], match["path"]["type"] == "PathPrefix"
            if path == value or (is_prefix and path.startswith(value.rstrip("/") + "/")):
                return rule
    return None


@pytest.mark.parametrize("directory", DIRECTORIES)
def test_api_server_accepts_manifests_under_restricted_pod_security(kubectl, directory):
    applied = kubectl("apply", "--warnings-as-errors", "--validate=strict", "-k", directory, "-o", "json")
    items = [item for item in json.loads(applied)["items"] if item["kind"] != "Namespace"]
    assert {item["metadata"]["namespace"] for item in items} == {"rigatino"}


def test_api_server_rejects_a_pod_without_security_context(kubectl):
    kubectl("apply", "-k", "k8s")
    objects = render_manifests("k8s")
    del get_pod_spec(objects)["securityContext"]
    deployment = json.dumps(objects["Deployment", "rigatino"])
    with pytest.raises(AssertionError, match="PodSecurity"):
        kubectl("apply", "--warnings-as-errors", "--dry-run=server", "-f", "-", input=deployment)


def test_custom_resources_match_their_schemas(production, tmp_path):
    validate_custom_resources(filter(is_custom_resource, production.values()), tmp_path)


@pytest.mark.parametrize("rule", [{"timeout": {"request": "1s"}}, {"timeouts": {"request": "ten minutes"}}])
def test_schema_check_rejects_unknown_fields_and_invalid_values(production, tmp_path, rule):
    route = production["HTTPRoute", "rigatino"] | {"spec": {"rules": [rule]}}
    with pytest.raises(AssertionError, match="timeout"):
        validate_custom_resources([route], tmp_path)


@pytest.mark.parametrize("directory", DIRECTORIES)
def test_selectors_and_settings_are_consistent(directory):
    objects = render_manifests(directory)
    for name in [name for kind, name in objects if kind == "Service"]:
        labels = objects["Deployment", name]["spec"]["template"]["metadata"]["labels"]
        assert objects["Service", name]["spec"]["selector"] == labels
        assert objects["PodDisruptionBudget", name]["spec"]["selector"]["matchLabels"] == labels
        assert objects["HorizontalPodAutoscaler", name]["spec"]["scaleTargetRef"]["name"] == name
    for name in [name for kind, name in objects if kind == "Deployment" and name != "triton"]:
        variables = get_environment(objects, name)
        assert ("RIGATINO_TRITON_URL" in variables) == (("Deployment", "triton") in objects)
        assert set(variables) <= {f"RIGATINO_{field.upper()}" for field in rigatino.Settings.model_fields}


@pytest.mark.parametrize("base", ["k8s", "k8s/overlays/ingress", "k8s/overlays/monitoring"])
def test_overlay_sets_service_and_model_images_independently(tmp_path, base):
    images = [
        {"name": "rigatino", "newName": "example.com/rigatino", "newTag": "old"},
        {"name": "rigatino-models", "newName": "example.com/rigatino", "newTag": "new"},
    ]
    kustomization = {"resources": [os.path.relpath(ROOT / base, tmp_path)], "images": images}
    (tmp_path / "kustomization.yaml").write_text(yaml.dump(kustomization))
    objects = render_manifests(tmp_path)
    assert get_pod_spec(objects)["containers"][0]["image"] == "example.com/rigatino:old"
    assert get_pod_spec(objects, "triton")["initContainers"][0]["image"] == "example.com/rigatino:new"


def test_workers_match_the_gateways_and_can_reach_triton(production):
    gateway, worker = (get_environment(production, name) for name in ("rigatino", "rigatino-worker"))
    assert {name for name in gateway if gateway[name] != worker.get(name)} == {
        "RIGATINO_API_KEYS",
        "RIGATINO_JOB_CONCURRENCY",
    }
    assert "RIGATINO_JOB_DATABASE_URL" in worker
    container = get_pod_spec(production, "rigatino-worker")["containers"][0]
    assert container["image"] == get_pod_spec(production)["containers"][0]["image"]
    [source] = production["NetworkPolicy", "triton"]["spec"]["ingress"][0]["from"]
    assert "rigatino-worker" in source["podSelector"]["matchExpressions"][0]["values"]


def test_monitors_and_rules_have_the_release_label():
    objects = render_manifests("k8s/overlays/monitoring")
    releases = [item["metadata"]["labels"]["release"] for item in objects.values() if is_custom_resource(item)]
    assert set(releases) == {"kube-prometheus-stack"}


def test_route_exposes_every_public_path_and_no_private_one(production, server):
    api_paths = set(httpx.get(f"{server.url}/openapi.json").json()["paths"])
    paths = api_paths | PRIVATE_PATHS | {"/", "/openapi.json", "/static/main.js"}
    assert {path for path in paths if find_route_rule(production, path) is None} == PRIVATE_PATHS
    assert "secretKeyRef" in get_environment(production)["RIGATINO_API_KEYS"]["valueFrom"]


def test_proxy_and_shutdown_timeouts_exceed_the_request_timeout(production):
    timeout_seconds = int(get_environment(production)["RIGATINO_TIMEOUT_SECONDS"]["value"])
    pod = get_pod_spec(production)
    prestop_seconds = int(pod["containers"][0]["lifecycle"]["preStop"]["exec"]["command"][1])
    assert int(find_route_rule(production, "/inpaint")["timeouts"]["request"].removesuffix("s")) > timeout_seconds
    assert pod["terminationGracePeriodSeconds"] > timeout_seconds + prestop_seconds
