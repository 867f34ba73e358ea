"""The ways in which a webhook may be signed, all with HMAC-SHA256."""

import base64
import hmac
from collections.abc import Mapping
from contextlib import suppress

from famulus.core.errors import Refused

TOLERANCE_SECONDS = 300
DIGEST_SECONDS = 3600
"""Without a timestamp, a replay looks just like the same news sent again, which must get through sooner or later."""
ID_SECONDS = 7 * 86400
"""Longer than a sender goes on retrying."""


def verify(secret: str, headers: Mapping[str, str], body: bytes, now: float) -> dict[str, float]:
    """What identifies the request, to know a replay by, and for how many seconds.

    Only signed things count: any other header can be changed. `headers` are by lower-case name.
    """
    if signatures := headers.get("webhook-signature"):  # Standard Webhooks
        id, timestamp = headers.get("webhook-id", ""), headers.get("webhook-timestamp", "")
        mac = _mac(_standard_key(secret), f"{id}.{timestamp}.", body)
        _expect(f"v1,{base64.b64encode(mac).decode()}", *signatures.split())
        _expect_recent(timestamp, now)
        return {mac.hex(): DIGEST_SECONDS} | ({f"id:{id}": ID_SECONDS} if id else {})
    if signature := headers.get("x-webhook-signature-v2") or headers.get("x-webhook-signature"):
        if not (timestamp := headers.get("x-webhook-timestamp", "")):
            raise Refused("X-Webhook-Signature needs X-Webhook-Timestamp, and signs TIMESTAMP.BODY.")
        mac = _mac(secret.encode(), f"{timestamp}.", body)
        _expect(mac.hex(), signature.lower().removeprefix("sha256="))
        _expect_recent(timestamp, now)
        return {mac.hex(): DIGEST_SECONDS}
    if signature := headers.get("x-hub-signature-256"):
        mac = _mac(secret.encode(), "", body)
        _expect(f"sha256={mac.hex()}", signature.lower())
        return {mac.hex(): DIGEST_SECONDS}
    raise Refused("The request is not signed. Send X-Hub-Signature-256, X-Webhook-Signature or Webhook-Signature.")


def sign(secret: str, id: str, body: bytes, now: float) -> dict[str, str]:
    """Headers in the manner of Standard Webhooks."""
    timestamp = str(int(now))
    signature = base64.b64encode(_mac(_standard_key(secret), f"{id}.{timestamp}.", body)).decode()
    return {"webhook-id": id, "webhook-timestamp": timestamp, "webhook-signature": f"v1,{signature}"}


def _mac(key: bytes, prefix: str, body: bytes) -> bytes:
    return hmac.digest(key, prefix.encode() + body, "sha256")


def _standard_key(secret: str) -> bytes:
    if secret.startswith("whsec_"):
        with suppress(ValueError):
            return base64.b64decode(secret.removeprefix("whsec_") + "==") or secret.encode()
    return secret.encode()


def _expect(right: str, *given: str) -> None:
    if not any(hmac.compare_digest(right.encode(), one.encode()) for one in given):
        raise Refused("The signature is wrong. Check the secret.")


def _expect_recent(timestamp: str, now: float) -> None:
    if not (timestamp.isdecimal() and len(timestamp) < 15 and abs(int(timestamp) - now) <= TOLERANCE_SECONDS):
        raise Refused(f"The timestamp must be in epoch seconds, and within {TOLERANCE_SECONDS} seconds of now.")
