"""Credentials for Vertex AI and Bedrock, from their makers' SDKs. Those block, so they run in a thread."""

import asyncio
import re
import threading
from collections.abc import Mapping
from functools import cache
from typing import Any

from famulus.core.errors import ModelError
from famulus.models.faults import Rejection
from famulus.models.provider import Endpoint
from famulus.models.wire.transport import fetch, headers_for
from famulus.support.extras import needs_extra

_GOOGLE_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


class GoogleAccount:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._found: tuple[Any, str | None] | None = None
        self._lock = threading.Lock()

    def access(self) -> tuple[str, str, dict[str, str]]:
        """Vertex AI's address for the project, a token that is valid now, and the headers that go with it."""
        with needs_extra("vertex"):
            from google.auth.exceptions import GoogleAuthError, TransportError
            from google.auth.transport.requests import Request
        try:
            with self._lock:
                credentials, project = self._found = self._found or self._find()
                if not credentials.valid:
                    credentials.refresh(Request())
        except TransportError as error:
            raise ModelError("outage", "Cannot reach Google's sign-in. Check the network or proxy.") from error
        except GoogleAuthError as error:
            fix = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
            raise ModelError("auth", f"Google's credentials cannot be used ({error.args[0]}). {fix}") from error
        if not (project := self._env.get("GOOGLE_CLOUD_PROJECT") or project):
            raise ModelError("auth", "Vertex AI needs a project. Set GOOGLE_CLOUD_PROJECT.")
        place = self._env.get("GOOGLE_CLOUD_LOCATION") or "global"
        hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
        host = hosts.get(place, f"{place}-aiplatform")
        payer = credentials.quota_project_id
        url = f"https://{host}.googleapis.com/v1/projects/{project}/locations/{place}"
        return url, credentials.token, {"x-goog-user-project": payer} if payer else {}

    def _find(self) -> Any:
        import google.auth

        sdk: Any = google.auth
        if path := self._env.get("GOOGLE_APPLICATION_CREDENTIALS"):
            return sdk.load_credentials_from_file(path, _GOOGLE_SCOPES)
        return sdk.default(_GOOGLE_SCOPES)


def aws_region(env: Mapping[str, str]) -> str:
    region = env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION")
    return region or _aws_profile(env.get("AWS_PROFILE"))[1].get("region") or "us-east-1"


async def aws_headers(endpoint: Endpoint, method: str, url: str, body: bytes = b"") -> Mapping[str, str]:
    headers = headers_for(endpoint)
    if endpoint.key:
        return headers
    # AWS's own headers must be signed. Others may be for a proxy, whose removing them would spoil the signature.
    own = {name: value for name, value in headers.items() if name.startswith("x-amz")}
    signed = await asyncio.to_thread(_sign, endpoint.env, method, url, body, own)
    return {**headers, **{name.lower(): value for name, value in signed.items()}}


def _sign(env: Mapping[str, str], method: str, url: str, body: bytes, headers: dict[str, str]) -> dict[str, str]:
    with needs_extra("bedrock"):
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials
        from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
    try:
        if (key := env.get("AWS_ACCESS_KEY_ID")) and (secret := env.get("AWS_SECRET_ACCESS_KEY")):
            credentials = Credentials(key, secret, env.get("AWS_SESSION_TOKEN") or None)
        elif (credentials := _aws_profile(env.get("AWS_PROFILE"))[0].get_credentials()) is None:
            raise NoCredentialsError
        frozen = credentials.get_frozen_credentials()
    except (BotoCoreError, ClientError) as error:
        fix = "Run `aws configure` or `aws sso login`, or set AWS_BEARER_TOKEN_BEDROCK."
        raise ModelError("auth", f"AWS's credentials cannot be used ({error}). {fix}") from error
    in_address = re.search(r"\bbedrock[\w-]*\.([a-z]{2}-[\w-]+)\.", url)
    request = AWSRequest(method, url, headers, data=body)
    SigV4Auth(frozen, "bedrock", in_address[1] if in_address else aws_region(env)).add_auth(request)
    return dict(request.headers)


@cache
def _aws_profile(name: str | None) -> tuple[Any, dict[str, str]]:
    """Its session and its settings."""
    with needs_extra("bedrock"):
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session
    try:
        session = Session(profile=name or None)
        return session, session.get_scoped_config()
    except BotoCoreError as error:
        raise ModelError("auth", f"{error}. Check AWS_PROFILE and ~/.aws/config.") from error


async def list_cloud_models(endpoint: Endpoint) -> list[str]:
    base = endpoint.route.base_url
    if endpoint.route.provider.auth == "google":
        url = f"{base.partition('/v1/')[0]}/v1beta1/publishers/google/models?pageSize=300"
        try:
            page = await fetch(endpoint, url)
        except Rejection as error:
            # This address names no project, and a person's token belongs to none. Naming one takes a permission.
            if "quota project" not in error.detail or not (project := re.search(r"/projects/([^/]+)", base)):
                raise
            page = await fetch(endpoint, url, headers={**headers_for(endpoint), "x-goog-user-project": project[1]})
        names = (model["name"].rpartition("/")[2] for model in page.get("publisherModels", ()))
        return [name for name in names if name.startswith("gemini")]
    found = []
    for path, listed, field in (
        ("inference-profiles?maxResults=1000", "inferenceProfileSummaries", "inferenceProfileId"),
        ("foundation-models?byInferenceType=ON_DEMAND&byOutputModality=TEXT", "modelSummaries", "modelId"),
    ):
        url = f"{base.replace('bedrock-runtime', 'bedrock')}/{path}"
        page = await fetch(endpoint, url, headers=await aws_headers(endpoint, "GET", url))
        found += [model[field] for model in page.get(listed, ())]
    return found
