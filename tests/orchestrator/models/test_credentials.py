"""Signing in to the three clouds with their real SDKs, against stand-ins on loopback."""

import json
import subprocess
import sys

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from orchestrator import Model
from orchestrator.models import credentials
from tests.support.calls import talk
from tests.support.lab import clean_environment
from tests.support.machine import unshared


@pytest.fixture(autouse=True)
def _fresh_accounts(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    yield
    for cached in (credentials._azure_tokens, credentials._amazon_credentials, credentials._google_account):
        cached.cache_clear()


def test_bedrock_gets_a_signature_that_fits_the_request_as_it_arrives(models, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    models.answer = lambda call: (400, {})
    talk(models.agent("bedrock/amazon.nova-pro-v1:0", region="eu-west-1"))
    (call,) = models.calls
    signed = {name: call.headers[name] for name in ("content-type", "x-amz-date")}
    arrived = AWSRequest("POST", models.url + call.path, signed, call.content)
    arrived.context["timestamp"] = signed["x-amz-date"]
    signer = SigV4Auth(Credentials("dummy-id", "dummy-secret"), "bedrock", "eu-west-1")
    signature = signer.signature(signer.string_to_sign(arrived, signer.canonical_request(arrived)), arrived)
    assert call.headers["authorization"].endswith(f"Signature={signature}")


def test_azure_gets_the_token_of_whoever_is_signed_in(lab, models, monkeypatch):
    token = json.dumps({"accessToken": "dummy-token", "expires_on": 2**32, "tokenType": "Bearer"})
    lab.write("bin/az", f"#!/bin/sh\necho '{token}'\n", executable=True)
    monkeypatch.setenv("PATH", f"{lab.folder}/bin:/usr/bin:/bin")
    assert talk(models.agent("azure/mine")).reply.text == "Hello"
    assert (models.calls[0].headers["authorization"], "api-key" in models.calls[0].headers) == (
        "Bearer dummy-token",
        False,
    )


def test_vertex_gets_a_token_and_a_project_from_a_service_account(lab, models, monkeypatch):
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "lab", "client_email": "a@lab.invalid"}
    account |= {"private_key": key.decode(), "token_uri": f"{models.url}/token"}
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(lab.write("account.json", json.dumps(account))))
    granted = {"access_token": "dummy-token", "expires_in": 3600}
    models.answer = lambda call: (200, granted) if call.path == "/token" else (400, {})
    talk(models.agent("vertex/gemini-2.5-pro"))
    assert models.calls[-1].headers["authorization"] == "Bearer dummy-token"
    assert "/projects/lab/locations/global/" in models.calls[-1].path


@pytest.mark.parametrize(
    ("model", "own", "strangers"),
    [
        ("bedrock/m", "bedrock-runtime.us-gov-west-1.amazonaws.com", "ec2-1-2-3-4.compute-1.amazonaws.com"),
        ("bedrock/m", "bedrock-runtime.eu-west-1.api.aws", "bedrock-runtime.s3.amazonaws.com"),
        ("azure/m", "lab.openai.azure.com", "lab.eastus.cloudapp.azure.com"),
        ("vertex/m", "us-east5-aiplatform.googleapis.com", "lab.storage.googleapis.com"),
        ("openai/m", "eu.api.openai.com", "api.openai.com.invalid"),
    ],
)
def test_the_usual_credentials_are_not_for_a_strangers_server_in_the_same_cloud(model, own, strangers):
    allowed = [Model(model=model, base_url=f"https://{host}").may_get_usual_credentials for host in (own, strangers)]
    assert allowed == [True, False]


WITHOUT_CREDENTIALS = """
import sys

def stop_connections(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
        print("connection", arguments)
        raise OSError("stopped by the test")

sys.addaudithook(stop_connections)
from orchestrator import BadInput, Model
from orchestrator.models.library import model_for

for model in (
    Model(model="azure/m", base_url="https://lab.openai.azure.com"),
    Model(model="bedrock/m", region="us-east-1"),
    Model(model="vertex/gemini-2.5-pro", project="lab"),
    Model(model="vertex/claude-opus-4-8", project="lab"),
):
    model_for(model.target)
    try:
        model.require_ready()
    except BadInput as problem:
        print(str(problem).partition(".")[0], "cloud_metadata: true" in str(problem))
"""


@pytest.mark.slow
def test_with_no_credentials_no_sdk_tries_to_connect_anywhere(tmp_path):
    environment = clean_environment(tmp_path) | {"AWS_DEFAULTS_MODE": "auto"}
    command = [*unshared("net"), sys.executable, "-c", WITHOUT_CREDENTIALS]
    printed = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
    assert printed.splitlines() == [f"no credentials for {name} True" for name in ("azure", "bedrock", *["vertex"] * 2)]
