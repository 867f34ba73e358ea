"""The clients that every part of Famulus uses."""

import httpx2
import pytest

from famulus.support.http import client_for
from tests.fakes.chat import Loopback
from tests.fakes.internet import Internet


class Page(Loopback):
    def handle(self, exchange):
        exchange.begin(204, {})


async def test_a_plain_address_needs_no_certificates(tmp_path):
    with Page() as page:
        async with client_for(page.origin, {"SSL_CERT_FILE": str(tmp_path / "missing.pem")}) as client:
            assert (await client.get(page.origin)).status_code == 204


@pytest.mark.parametrize("root", ["http://service.test", "https://service.test"])
async def test_a_link_with_tls_is_verified_whatever_the_services_address(tmp_path, root):
    with Page() as page, Internet(tmp_path, {"files.test": page}) as internet:
        proxied = {"ALL_PROXY": internet.origin}
        async with client_for(root, proxied | internet.env) as client:
            assert (await client.get("https://files.test/")).status_code == 204
        async with client_for(root, proxied) as client:
            with pytest.raises(httpx2.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
                await client.get("https://files.test/")
