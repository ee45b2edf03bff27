"""A real Kubernetes API server on loopback, and schema checks for custom resources."""

import json
import subprocess
from contextlib import contextmanager

import yaml

from tests.helpers.processes import (
    ROOT,
    find_executable,
    find_free_port,
    run_command,
    skip_unless,
    start_process,
    wait_until,
)

INSTALL_HINT = "run `make .tools/servers/installed`"
SCHEMA_PACKAGES = {
    "gateway.networking.k8s.io": "gateway-api",
    "keda.sh": "keda",
    "monitoring.coreos.com": "prometheus-operator",
}


def render_manifests(directory):
    """Return the objects of a kustomization by (kind, name)."""
    output = run_command(find_executable("kubectl", INSTALL_HINT), "kustomize", directory, cwd=ROOT)
    return {(item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(output)}


def is_custom_resource(item):
    return item["apiVersion"].split("/")[0] in SCHEMA_PACKAGES


def create_permissive_definition(item):
    """Register the kind of `item` without a schema. `validate_custom_resources` checks its fields."""
    group, version = item["apiVersion"].split("/")
    plural = f"{item['kind'].lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved, test"}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": item["kind"], "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def validate_custom_resources(items, directory):
    """Check `items` against their projects' schemas: tsc rejects unknown fields, and validate() invalid values."""
    modules = ROOT / ".tools/schemas/node_modules"
    skip_unless(modules.exists(), "the schemas are missing: run `make .tools/schemas/installed`")
    (directory / "node_modules").symlink_to(modules)
    lines = []
    for index, item in enumerate(items):
        package = SCHEMA_PACKAGES[item["apiVersion"].split("/")[0]]
        fields = {name: value for name, value in item.items() if name not in ("apiVersion", "kind")}
        lines.append(f'import * as api{index} from "@kubernetes-models/{package}/{item["apiVersion"]}";')
        lines.append(f"new api{index}.{item['kind']}({json.dumps(fields, indent=1)}).validate();")
    (directory / "resources.mts").write_text("\n".join(lines))
    node = find_executable("node", "install Node.js")
    run_command(modules / ".bin/tsc", "--skipLibCheck", "--module", "nodenext", "resources.mts", cwd=directory)
    run_command(node, "resources.mjs", cwd=directory)


@contextmanager
def start_api_server(directory):
    """Yield a function that runs kubectl against a new kube-apiserver and etcd."""
    etcd_url, peer_url = (f"http://127.0.0.1:{find_free_port()}" for _ in range(2))
    port, key_path, token_path = find_free_port(), directory / "key.pem", directory / "tokens.csv"
    run_command(find_executable("openssl", "install Debian's openssl package"), "genrsa", "-out", key_path, 2048)
    token_path.write_text("secret,tester,1,system:masters\n")
    etcd_command = [
        find_executable("etcd", INSTALL_HINT),
        f"--data-dir={directory}/etcd",
        f"--listen-peer-urls={peer_url}",
        f"--listen-client-urls={etcd_url}",
        f"--advertise-client-urls={etcd_url}",
    ]
    server_command = [
        find_executable("kube-apiserver", INSTALL_HINT),
        f"--etcd-servers={etcd_url}",
        f"--cert-dir={directory}",
        f"--token-auth-file={token_path}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        f"--service-account-key-file={key_path}",
        f"--service-account-signing-key-file={key_path}",
        "--service-account-issuer=test",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
    ]
    client_command = [
        find_executable("kubectl", INSTALL_HINT),
        f"--server=https://127.0.0.1:{port}",
        "--token=secret",
        f"--cache-dir={directory}/cache",
        f"--certificate-authority={directory}/apiserver.crt",
        "--kubeconfig=/dev/null",
    ]

    def run_kubectl(*arguments, **run_options):
        return run_command(*client_command, *arguments, cwd=ROOT, **run_options)

    def is_ready():
        return subprocess.run([*client_command, "get", "--raw", "/readyz"], capture_output=True).returncode == 0

    with (
        start_process(*etcd_command, log_path=directory / "etcd.log"),
        start_process(*server_command, log_path=directory / "api.log"),
    ):
        wait_until(is_ready)
        yield run_kubectl
