"""Sign in with ChatGPT, and Responses as a plan allows it, after developers.openai.com/siwc."""

import base64
import hashlib
import json
import re
import time
import uuid
from urllib.parse import parse_qsl, urlencode

from tests.fakes.chat import require
from tests.fakes.protocols import FakeResponses, of_type

RESOURCE, PLAN_SCOPE = "https://api.openai.com/v1", "chatgpt.tokens.use.direct"
SCOPES = {"openid", "profile", "email", "offline_access", "resource.invoke", PLAN_SCOPE}
UNSUPPORTED = """background conversation max_output_tokens max_tool_calls metadata moderation multi_agent prompt
prompt_cache_retention safety_identifier temperature top_logprobs top_p truncation user previous_response_id"""


def base64url(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class FakeAccounts:
    """auth.openai.com"""

    def __init__(self):
        self.clients, self.hosts, self.codes = {}, set(), {}
        self.access_tokens, self.refresh_tokens = set(), {}
        self.eligible, self.down, self.lifetime = True, False, 3600
        self.claims = {}
        """Changes to the next ID tokens."""
        self._declined = set()

    def approve(self, url, *, user="ada", plan=True):
        """What the person does in a browser. Returns the address that it ends at."""
        page, _, query = url.partition("?")
        asked = dict(parse_qsl(query))
        assert page == "https://auth.openai.com/api/accounts/authorize"
        assert re.fullmatch(r"http://127\.0\.0\.1:\d+/auth/callback", asked["redirect_uri"])
        assert (asked["response_type"], asked["code_challenge_method"]) == ("code", "S256")
        assert (set(asked["scope"].split()), asked["resource"]) == (SCOPES, RESOURCE)
        assert uuid.UUID(asked["ext_agent_host_id"]).urn == asked["ext_agent_host_id"]
        self.hosts.add(asked["ext_agent_host_id"])
        result = {"code": uuid.uuid4().hex, "state": asked["state"]}
        if (client := asked["client_id"]) == "dynamic_agent_client":
            assert asked["agent_name_hint"] == "Famulus"
            client = result["client_id"] = f"oaiapp_{len(self.clients)}"
            self.clients[client] = user
        else:
            assert client in self.clients and "agent_name_hint" not in asked
        if not plan:
            self._declined.add(client)
        elif asked.get("prompt") == "consent":  # otherwise the earlier answer stands
            self._declined.discard(client)
        self.codes[result["code"]] = asked | {"client_id": client, "user": user}
        return f"{asked['redirect_uri']}?{urlencode(result)}"

    def handle(self, exchange):
        form = dict(parse_qsl(exchange.raw.decode()))
        if self.down:
            return exchange.answer({"error": "temporarily_unavailable"}, 503)
        if form.get("client_id") not in self.clients or "client_secret" in form:
            return exchange.answer({"error": "invalid_client"}, 401)
        if exchange.path == "/api/accounts/oauth/revoke":
            self.access_tokens.discard(self.refresh_tokens.pop(form["token"], None))
            return exchange.answer(b"")
        if exchange.path != "/api/accounts/oauth/token" or form.get("resource") != RESOURCE or "scope" in form:
            return exchange.answer({"error": "invalid_request"}, 400)
        if form["grant_type"] == "refresh_token":
            if not self.refresh_tokens.pop(form["refresh_token"], None):
                return exchange.answer({"error": {"code": "refresh_token_reused", "message": "Sign in again."}}, 401)
            return exchange.answer(self._tokens(form["client_id"]))
        asked = self.codes.pop(form["code"], {})
        proof = form | {"code_challenge": base64url(hashlib.sha256(form["code_verifier"].encode()).digest())}
        if not self.eligible or any(
            asked.get(key) != proof[key] for key in ("client_id", "redirect_uri", "code_challenge")
        ):
            return exchange.answer({"error": "invalid_grant"}, 400)
        claims = {"iss": "https://auth.openai.com", "aud": [form["client_id"]], "exp": time.time() + 3600}
        claims |= {
            "sub": asked["user"],
            "email": f"{asked['user']}@example.org",
            "nonce": asked["nonce"],
            **self.claims,
        }
        id_token = ".".join(map(base64url, (b'{"alg":"RS256"}', json.dumps(claims).encode(), b"signature")))
        return exchange.answer(self._tokens(form["client_id"]) | {"id_token": id_token})

    def _tokens(self, client):
        access, refresh = uuid.uuid4().hex, uuid.uuid4().hex
        self.access_tokens.add(access)
        self.refresh_tokens[refresh] = access
        scope = " ".join(SCOPES - {PLAN_SCOPE} if client in self._declined else SCOPES)
        return {"access_token": access, "refresh_token": refresh, "expires_in": self.lifetime, "scope": scope}


class FakePlan(FakeResponses):
    """api.openai.com, for the tokens of `accounts`."""

    def __init__(self, accounts):
        super().__init__()
        self.accounts = accounts

    def handle(self, exchange):
        if exchange.headers.get("Authorization", "").removeprefix("Bearer ") not in self.accounts.access_tokens:
            return exchange.answer({"detail": "Unauthorized"}, 401)
        return super().handle(exchange)

    def _stream(self, exchange, reply, usage):
        """Its streams have no Content-Type."""
        content, ending = self.events(reply, *usage) if reply.events is None else (reply.events, [])
        exchange.begin(200, {"Transfer-Encoding": "chunked"})
        exchange.send_piece(b"".join(map(self.frame, [*content, *ending])))
        exchange.send_piece(b"")

    def listing(self):
        shown = {"slug": self.MODEL, "display_name": "Fake", "visibility": "list", "context_window": 272_000}
        return {"models": [{**shown, "slug": "internal", "visibility": "hide"}, shown]}

    def check(self, body):
        super().check(body)
        require(body.get("store") is False and body.get("stream") is True, "store must be false, and stream true")
        require(not body.keys() & set(UNSUPPORTED.split()), "subscription_sharing_unsupported_capability")
        require(all(item.get("role") != "system" for item in body["input"]), "System messages are not allowed")
        require(all(tool["type"] == "namespace" for tool in body.get("tools", ())), "functions need a namespace")
        spaces = [tool["name"] for tool in body.get("tools", ())]
        for call in of_type(body["input"], "function_call"):
            require(not spaces or call.get("namespace") in spaces, "Missing namespace for function_call")
