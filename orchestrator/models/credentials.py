"""Signs a request just before it is sent: with an API key, or with the credentials of a cloud account.

Each cloud's SDK ends its search for credentials at the machine's metadata address. That is left out here, unless the
model has `cloud_metadata: true`.
"""

import asyncio
import functools
import importlib.util
import os
import threading
from pathlib import Path
from typing import Any

from orchestrator.api import BadInput
from orchestrator.models.endpoint import NO_KEY, Endpoint
from orchestrator.models.faults import CallFailure
from orchestrator.models.providers import PROVIDERS

_AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_SDKS = {"azure": "azure.identity", "bedrock": "boto3", "vertex": "google.auth"}
_HOW_TO_SIGN_IN = {
    "azure": "sign in with `az login`, or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET",
    "bedrock": "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    "vertex": "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS",
}
_one_at_a_time = threading.Lock()
"""Keeps hundreds of calls from each fetching a token of its own."""


class _NoCredentials(Exception):
    """The cloud's SDK, or the account's credentials, cannot be found on this machine."""


def require_sdk(provider: str) -> None:
    """Raises `BadInput` if the SDK of that cloud is not installed."""
    if not _has_sdk(provider):
        raise BadInput(f'{provider} needs an extra package. In Benchgrid\'s folder, run: pip install ".[{provider}]"')


def _has_sdk(provider: str) -> bool:
    package = _SDKS[provider].partition(".")[0]
    return bool(importlib.util.find_spec(package) and importlib.util.find_spec(_SDKS[provider]))


@functools.cache
def _azure_tokens(may_ask_metadata: bool) -> Any:
    """A function that gives an Entra ID token, which it keeps until it is about to expire."""
    import logging

    from azure import identity

    # The SDK prints a page about each way of signing in that failed.
    logging.getLogger("azure.identity").setLevel(logging.ERROR)
    credential = identity.DefaultAzureCredential(exclude_managed_identity_credential=not may_ask_metadata)
    return identity.get_bearer_token_provider(credential, _AZURE_SCOPE)


@functools.cache
def _amazon_credentials(may_ask_metadata: bool) -> Any:
    import botocore.session

    session = botocore.session.get_session()
    if not may_ask_metadata:
        for source in ("container-role", "iam-role"):
            session.get_component("credential_provider").remove(source)
    if not (credentials := session.get_credentials()):
        raise _NoCredentials
    return credentials


@functools.cache
def _google_account(may_ask_metadata: bool) -> tuple[Any, str | None]:
    """Google's default credentials, and the project that goes with them."""
    import google.auth

    gcloud = Path(os.environ.get("CLOUDSDK_CONFIG") or Path.home() / ".config/gcloud")
    has_file = (
        os.environ.get("GOOGLE_APPLICATION_CREDENTIALS") or (gcloud / "application_default_credentials.json").exists()
    )
    if not (has_file or may_ask_metadata):
        raise _NoCredentials
    return google.auth.default(scopes=[_GOOGLE_SCOPE])


def google_project(endpoint: Endpoint) -> str | None:
    """The project that the environment or Google's default credentials name, if either does."""
    from google.auth.exceptions import GoogleAuthError

    try:
        return os.environ.get("GOOGLE_CLOUD_PROJECT") or _google_account(endpoint.may_ask_metadata)[1]
    except (_NoCredentials, GoogleAuthError):
        return None


def _account_headers(endpoint: Endpoint, url: str, body: bytes) -> dict[str, str]:
    """The headers that sign a request as the user's cloud account. It may block, to fetch a token."""
    provider = endpoint.route.provider
    if not _has_sdk(provider):
        raise _NoCredentials
    if provider == "azure":
        from azure.core.exceptions import ClientAuthenticationError

        try:
            return {"authorization": f"Bearer {_azure_tokens(endpoint.may_ask_metadata)()}"}
        except ClientAuthenticationError as error:
            raise _NoCredentials from error
    if provider == "vertex":
        from google.auth.transport.requests import Request

        credentials, _ = _google_account(endpoint.may_ask_metadata)
        if not credentials.valid:
            credentials.refresh(Request())
        headers: dict[str, str] = {}
        credentials.apply(headers)
        return headers
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest

    request = AWSRequest("POST", url, {"content-type": "application/json"}, body)
    frozen = _amazon_credentials(endpoint.may_ask_metadata).get_frozen_credentials()
    SigV4Auth(frozen, "bedrock", endpoint.cloud_region or "us-east-1").add_auth(request)
    return {name.lower(): value for name, value in request.headers.items()}


def _uses_account(endpoint: Endpoint) -> bool:
    has_sign_in = PROVIDERS[endpoint.route.provider].has_sign_in
    return has_sign_in and endpoint.key == NO_KEY and endpoint.may_get_usual_credentials


def _signed_in(endpoint: Endpoint, url: str, body: bytes) -> dict[str, str]:
    """Like `_account_headers`, but raises `BadInput`; and a server that is not the cloud's own may do without."""
    provider = endpoint.route.provider
    try:
        with _one_at_a_time:
            return _account_headers(endpoint, url, body)
    except _NoCredentials as absent:
        if not endpoint.is_served_by(provider):
            return {}
        install = "" if _has_sdk(provider) else f'install the extra with `pip install ".[{provider}]"`, and '
        cause = f" The SDK says: {' '.join(str(absent.__cause__).split())[:600]}" if absent.__cause__ else ""
        raise BadInput(
            f"no credentials for {provider}. Set {endpoint.key_name}; or {install}{_HOW_TO_SIGN_IN[provider]}. "
            f"To use the identity of a machine in that cloud, set `cloud_metadata: true`.{cause}"
        ) from None
    except Exception as error:
        raise BadInput(f"cannot sign in to {provider}: {error}") from None


def require_sign_in(endpoint: Endpoint) -> None:
    """Raises `BadInput` if the model needs a cloud account's credentials, and they cannot be had."""
    if _uses_account(endpoint):
        _signed_in(endpoint, endpoint.server_address, b"")


async def headers_for(endpoint: Endpoint, url: str, body: bytes) -> dict[str, str]:
    """The user's own headers and the credentials, with names in lower case. Raises `CallFailure` if sign-in fails."""
    provider, key = endpoint.route.provider, endpoint.key
    if _uses_account(endpoint):
        try:
            headers = await asyncio.to_thread(_signed_in, endpoint, url, body)
        except BadInput as problem:
            # Signing in worked when the run began, so it may well work again.
            raise CallFailure("transient", str(problem)) from None
    elif provider == "anthropic":
        # Compatible servers read one or the other, and Anthropic's reads either.
        headers = {"x-api-key": key, "authorization": f"Bearer {key}"}
    elif provider in ("google", "vertex"):
        headers = {"x-goog-api-key": key}
    elif provider == "azure":
        headers = {"api-key": key}
    else:
        headers = {"authorization": f"Bearer {key}"}
    secret = {name: os.environ.get(variable, "").strip() for name, variable in endpoint.headers_env.items()}
    return headers | {name.lower(): value for name, value in (endpoint.headers | secret).items()}
