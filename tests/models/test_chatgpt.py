"""A ChatGPT plan, at OpenAI's real addresses as a fake internet serves them."""

import asyncio
import json
import re

import httpx2
import pytest

from famulus.core.errors import ModelError
from famulus.core.model import Price
from famulus.models.providers import CHATGPT, PROVIDERS
from famulus.models.sign_in import sign_in
from famulus.models.vault import Vault
from tests.fakes.chat import Call, Reply
from tests.fakes.chatgpt import FakeAccounts, FakePlan
from tests.models.helpers import answer
from tests.models.vendors import check_with_sdk

MODEL = f"chatgpt:{FakePlan.MODEL}"


@pytest.fixture
def accounts():
    return FakeAccounts()


@pytest.fixture
def plan(accounts, serve, internet, setup):
    fake = serve(FakePlan(accounts))
    setup.env |= internet({"auth.openai.com": accounts, "api.openai.com": fake})
    return fake


@pytest.fixture
def log_in(plan, accounts, setup):
    async def log_in(label="", paste=lambda address: address, **answers):
        shown = []

        async def pasted():
            return paste(accounts.approve(shown[0], **answers))

        config = setup.config()
        credential = await sign_in(config, PROVIDERS[CHATGPT], lambda url, _: shown.append(url), pasted, label)
        return Vault(config.home).add(CHATGPT, credential)

    return log_in


def approved(process, accounts):
    process.expect("paste the address")
    return accounts.approve(re.search(r"https://auth\.openai\.com\S+", process.raw.decode())[0])


@pytest.mark.slow
def test_from_choosing_it_to_signing_out(plan, accounts, terminal, famulus, setup):
    plan.always("ok")
    accounts.lifetime = 60  # so that each request renews it
    process = terminal("model")
    process.expect("7. ChatGPT")
    process.type("7\r")
    process.type(f"{approved(process, accounts)}\r")
    process.expect(f"1. {plan.MODEL} Model")
    process.type("\r")
    process.expect(f"Saved openai-codex:{plan.MODEL}")

    (setup.workspace / "note.txt").write_text("Buy figs.")
    plan.script(Reply(calls=[Call("read_file", {"path": "note.txt"})], reasoning="Look."), "Figs.")
    assert famulus("-z", "What do I need?").stdout == "Figs.\n"
    request = next(body for body in plan.requests if "Buy figs." in json.dumps(body))
    check_with_sdk("responses", request)
    assert not plan.rejected
    listed = json.loads(famulus("model", "list", "--json").stdout)
    assert [(model["id"], model["window"]) for model in listed] == [(plan.MODEL, 272_000)]
    assert (setup.home / "auth.json").stat().st_mode & 0o777 == 0o600

    assert not famulus("auth", "remove", "chatgpt").stderr
    assert not accounts.refresh_tokens and "_token" not in (setup.home / "auth.json").read_text()
    assert "famulus auth add chatgpt" in famulus("-z", "Hello", check=False).stderr


@pytest.mark.slow
def test_a_browser_that_comes_back_needs_no_paste(plan, accounts, terminal):
    for _ in range(2):
        process = terminal("auth", "add", "chatgpt")
        address = approved(process, accounts)
        with httpx2.Client(trust_env=False) as browser:
            assert browser.get(f"{address.partition('?')[0]}?code=stray&state=other").status_code == 404
            assert browser.get(address).status_code == 200
        process.expect("Added '1' for ChatGPT")
    assert len(accounts.clients) == len(accounts.hosts) == 1


def test_it_takes_no_key_and_does_not_wait_for_nobody(plan, famulus):
    assert "takes no key" in famulus("auth", "add", "chatgpt", "--api-key", "sk-1", check=False).stderr
    assert "No address was pasted" in famulus("auth", "add", "chatgpt", check=False).stderr


@pytest.mark.parametrize(
    ("paste", "message"),
    [
        (lambda address: address.replace("state=", "state=x"), "not the whole address"),
        (lambda address: "hello", "not the whole address"),
        (lambda address: address.replace("code=", "error=access_denied&x="), r"not approved \(access_denied\)"),
        (lambda address: address.partition("&client_id")[0], "did not finish registering"),
    ],
)
async def test_a_bad_address_is_never_exchanged(log_in, accounts, paste, message):
    with pytest.raises(ModelError, match=message):
        await log_in(paste=paste)
    assert accounts.codes


@pytest.mark.parametrize("claims", [{"nonce": "old"}, {"aud": "oaiapp_other"}, {"iss": "https://other.invalid"}])
async def test_another_sign_ins_answer_is_refused(log_in, accounts, claims):
    accounts.claims = claims
    with pytest.raises(ModelError, match="another sign-in"):
        await log_in()


async def test_one_registration_outlasts_failures(log_in, accounts):
    accounts.eligible = False
    with pytest.raises(ModelError, match="Plus or Pro"):
        await log_in()
    accounts.eligible = True
    with pytest.raises(ModelError, match="not allowed to use your ChatGPT plan"):
        await log_in(plan=False)
    assert [(await log_in(paste=lambda address: f" '{address}'\r\n")).client_id] == list(accounts.clients)


async def test_another_account_needs_its_own_label(log_in, setup):
    first = await log_in()
    with pytest.raises(ModelError, match="--label"):
        await log_in(user="bob")
    with pytest.raises(ModelError, match="another registration"):
        await log_in(paste=lambda address: f"{address}&client_id=oaiapp_other")
    second = await log_in("work", user="bob")
    assert Vault(setup.config().home).read()[CHATGPT] == [first, second]


async def test_renewal_survives_an_outage_and_says_when_it_has_ended(log_in, accounts, plan, connect, setup):
    plan.script("ok", "ok")
    accounts.lifetime = 60
    await log_in("work")
    model, accounts.down = connect(env=setup.env).get(MODEL), True
    with pytest.raises(ModelError, match="does not answer"):
        await answer(model)
    accounts.down = False
    assert [reply.text for reply in await asyncio.gather(answer(model), answer(model))] == ["ok", "ok"]
    accounts.refresh_tokens.clear()
    with pytest.raises(ModelError, match=r"refresh_token_reused.*--label work"):
        await answer(model)


@pytest.mark.slow
async def test_a_sign_out_that_is_not_confirmed_says_so(log_in, accounts, famulus, setup):
    await log_in()
    accounts.down = True
    assert "did not confirm" in famulus("auth", "remove", "chatgpt").stderr
    assert not Vault(setup.config().home).read()


async def test_the_plans_tokens_have_no_price(connect):
    assert await connect().price("chatgpt:gpt-5") == Price(0, 0)


def refused(status, code):
    error = {"code": f"subscription_sharing_{code}", "message": "No."}
    if status:
        return Reply(status=status, error={"error": error})
    return Reply(events=[{"type": "response.failed", "response": {"error": error}}])


@pytest.mark.parametrize(
    ("reply", "fault", "advice"),
    [
        (refused(429, "usage_limit_exceeded"), "quota", "chatgpt.com/settings/usage"),
        (refused(None, "usage_limit_exceeded"), "quota", "chatgpt.com/settings/usage"),
        (refused(403, "user_not_eligible"), "auth", "Plus or Pro"),
        (refused(401, "invalid_user"), "auth", "famulus auth add chatgpt"),
        (Reply(status=403, error={"detail": "Region not served"}), "auth", "region not served"),
    ],
)
async def test_a_refusal_names_the_fix_and_is_not_repeated(log_in, plan, connect, setup, reply, fault, advice):
    await log_in()
    plan.script(reply)
    with pytest.raises(ModelError, match=advice) as caught:
        await answer(connect(env=setup.env).get(MODEL))
    assert (caught.value.fault, len(plan.requests)) == (fault, 1)


async def test_a_passing_fault_is_retried_and_codexs_address_is_not_used(log_in, plan, connect, setup):
    await log_in()
    plan.script(refused(None, "usage_unavailable"), "ok")
    main = {"provider": "openai-codex", "default": plan.MODEL, "base_url": "https://chatgpt.com/backend-api/codex"}
    assert (await answer(connect(None, main, env=setup.env).get(), max_tokens=100)).text == "ok"
