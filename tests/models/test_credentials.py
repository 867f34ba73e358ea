"""Sign-in, renewal, and the clouds' own credentials, all against loopback servers."""

import asyncio
import base64
import hashlib
import json
import time
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest

from famulus.core.errors import BadInput, ModelError
from famulus.models.provider import Provider, SignIn
from famulus.models.sign_in import sign_in
from famulus.models.vault import Credential, Vault
from tests.fakes.chat import Loopback
from tests.fakes.protocols import FakeBedrock, FakeGemini, FakeMessages
from tests.models.helpers import answer


class Authority(Loopback):
    def __init__(self, *answers):
        super().__init__()
        self.answers, self.forms = list(answers), []

    def handle(self, exchange):
        text = exchange.raw.decode()
        self.forms.append(json.loads(text) if text.startswith("{") else dict(parse_qsl(text)))
        answer = self.answers.pop(0)
        exchange.answer(answer, 400 if "error" in answer else 200)

    def provider(self, url="", client_id_env="ACME_CLIENT_ID"):
        return Provider("Acme", url, sign_in=SignIn(f"{self.origin}/start", f"{self.origin}/token", client_id_env))


async def test_a_device_code_needs_the_users_own_client_id(serve, configure):
    start = {"device_code": "d", "user_code": "AB-CD", "verification_uri": "https://acme.invalid", "interval": 0}
    granted = {"access_token": "a", "refresh_token": "r", "expires_in": 900}
    authority, shown = serve(Authority(start, {"error": "authorization_pending"}, granted)), []
    with pytest.raises(BadInput, match="no client id"):
        await sign_in(configure(), authority.provider(), print)
    signed = await sign_in(configure({"ACME_CLIENT_ID": "me"}), authority.provider(), lambda *args: shown.append(args))
    assert shown == [("https://acme.invalid", "AB-CD")]
    assert (signed.key, signed.refresh_token, signed.client_id) == ("a", "r", "me")
    assert authority.forms[-1]["device_code"] == "d"


async def test_pkce(serve, configure):
    authority, opened = serve(Authority({"key": "sk-new"})), asyncio.Queue()
    flow = sign_in(configure(), authority.provider(client_id_env=""), lambda url, code: opened.put_nowait(url))
    task = asyncio.create_task(flow)
    query = dict(parse_qsl(urlsplit(await opened.get()).query))
    async with httpx2.AsyncClient(trust_env=False) as browser:
        assert (await browser.get(f"{query['callback_url'].rpartition('/')[0]}/?code=stray")).status_code == 404
        assert (await browser.get(f"{query['callback_url']}?code=granted")).status_code == 200
    assert (await task).key == "sk-new"
    digest = hashlib.sha256(authority.forms[0]["code_verifier"].encode()).digest()
    assert base64.urlsafe_b64encode(digest).decode().rstrip("=") == query["code_challenge"]
    assert authority.forms[0]["code"] == "granted"


async def test_an_expired_token_is_renewed_once_and_keeps_its_refresh_token(serve, chat, connect, configure):
    chat.always("ok")
    authority, vault = serve(Authority({"access_token": "new", "expires_in": 900})), Vault(configure().home)
    vault.add("acme", Credential("old", refresh_token="r", expires=time.time() - 1, client_id="me"))
    rows = {"acme": authority.provider(chat.url)}
    await asyncio.gather(*(answer(connect(providers=rows).get("acme:m")) for _ in range(3)))
    assert {headers["authorization"] for headers in chat.headers} == {"Bearer new"}
    assert authority.forms == [{"grant_type": "refresh_token", "refresh_token": "r", "client_id": "me"}]
    assert vault.read()["acme"][0].refresh_token == "r"


async def test_a_sign_in_that_has_ended_says_so(serve, chat, connect, configure):
    authority = serve(Authority({"error": "invalid_grant"}))
    Vault(configure().home).add("acme", Credential("old", refresh_token="r", expires=1))
    with pytest.raises(ModelError, match="famulus auth add acme --sign-in"):
        await answer(connect(providers={"acme": authority.provider(chat.url)}).get("acme:m"))


def test_the_vault_is_private_keeps_strangers_data_and_never_overwrites_damage(configure):
    home = configure().home
    home.root.mkdir()
    home.auth.write_text('{"providers": {"other": 1}}', "utf-16")
    Vault(home).add("groq", Credential("k"))
    assert json.loads(home.auth.read_text())["providers"] == {"other": 1}
    assert home.auth.stat().st_mode & 0o777 == 0o600
    home.auth.write_text("{oops")
    with pytest.raises(BadInput, match=r"auth\.json cannot be used"):
        Vault(home).add("groq", Credential("k2"))
    assert home.auth.read_text() == "{oops"


async def test_bedrock_requests_are_signed(serve, connect):
    fake = serve(FakeBedrock())
    fake.always("ok")
    env = {
        "AWS_ACCESS_KEY_ID": "AKID",
        "AWS_SECRET_ACCESS_KEY": "s",
        "AWS_SESSION_TOKEN": "t",
        "AWS_REGION": "eu-west-3",
    }
    await answer(connect(fake, {"provider": "bedrock", "api_key": ""}, env=env).get())
    assert fake.headers[0]["authorization"].startswith("AWS4-HMAC-SHA256 Credential=AKID/")
    assert "/eu-west-3/bedrock/aws4_request" in fake.headers[0]["authorization"]
    assert fake.headers[0]["x-amz-security-token"] == "t"


@pytest.mark.filterwarnings("ignore:The load_credentials_from_file")  # it is the user's own file
@pytest.mark.parametrize("kind", [FakeGemini, FakeMessages])
async def test_vertex_uses_a_service_account(serve, connect, tmp_path, kind):
    pytest.importorskip("google.auth.transport.requests", reason="needs the vertex extra")
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    fake, authority = serve(kind("ok", "ok")), serve(Authority({"access_token": "ya29", "expires_in": 3600}))
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    account = {
        "type": "service_account",
        "project_id": "p",
        "client_email": "a@p.invalid",
        "token_uri": authority.origin,
    }
    account["private_key"] = rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()
    (tmp_path / "account.json").write_text(json.dumps(account))
    env = {"GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "account.json")}
    model = connect(fake, {"provider": "vertex", "api_mode": ""}, env=env).get()
    for _ in range(2):
        assert (await answer(model)).text == "ok"
    assert [headers["authorization"] for headers in fake.headers] == ["Bearer ya29"] * 2
    assert "model" not in fake.requests[0]
