"""Speech and image vendors, and Home Assistant."""

import base64
import inspect
import json
import re
from email import message_from_bytes
from email.policy import HTTP
from functools import cache
from typing import get_args, get_type_hints
from urllib.parse import parse_qsl, urlsplit

from tests.fakes.chat import Loopback, Rejected, require

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
KEY = "media-key-7c1d"


def _fields(exchange):
    if not (kind := exchange.headers.get("Content-Type")):
        return {}
    if kind == "application/json":
        return json.loads(exchange.raw)
    parts = message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + exchange.raw, policy=HTTP).iter_parts()
    return {
        part.get_param("name", header="Content-Disposition"): (part.get_filename(), part.get_payload(decode=True))
        if part.get_filename()
        else part.get_content()
        for part in parts
    }


def _as_the_sdk_says(params, fields):
    """Only the names, and where there is a closed list only the values, of the official SDK's parameter type."""
    hints = get_type_hints(params)
    require({name.removesuffix("[]") for name in fields} <= hints.keys(), f"Unknown parameter among {list(fields)}")
    if "response_format" in fields:
        require(fields["response_format"] in get_args(hints["response_format"]), "Invalid response_format")


@cache
def _retired_by_openai():
    """Every model whose end the SDK announces, as if the day had come."""
    from openai.types import audio_model, image_model
    from openai.types.audio import speech_model
    from openai.types.shared import chat_model

    sources = map(inspect.getsource, (audio_model, image_model, speech_model, chat_model))
    return {name for source in sources for name in re.findall(r'"([\w.-]+)"', source.partition("Deprecated values")[2])}


class Gone(Exception):
    """With the body and the status of the answer."""


class FakeVendor(Loopback):
    """`compatible` is someone's own server with OpenAI's speech API."""

    def __init__(self, name):
        super().__init__()
        self.name, self.requests = name, []
        self.voices = {"old": "premade", "mine": "cloned", "designed": "generated"}
        """ElevenLabs' kinds of voice, by id. None if the key may not list them."""
        self.spoken_by, self.improvises, self.finish_reason = None, None, "stop"

    def handle(self, exchange):
        header, value = {"elevenlabs": ("xi-api-key", KEY), "fal": ("Authorization", f"Key {KEY}")}.get(
            self.name, ("Authorization", f"Bearer {KEY}")
        )
        if exchange.headers.get(header) != value:
            return exchange.answer({"error": {"message": "Invalid key"}}, 401)
        url, fields = urlsplit(exchange.path), _fields(exchange)
        self.requests.append(fields)
        try:
            answer = getattr(self, self.name.replace("groq", "openai"))(url.path, fields, dict(parse_qsl(url.query)))
        except (Rejected, KeyError) as error:
            return exchange.answer({"error": {"message": str(error)}}, 400)
        except Gone as error:
            return exchange.answer(*error.args)
        return exchange.answer(answer)

    def openai(self, path, fields, query):
        from openai.types import image_edit_params, image_generate_params
        from openai.types.audio import transcription_create_params

        require(fields["model"], "model is required")
        if self.name == "groq" and fields["model"] not in ("whisper-large-v3", "whisper-large-v3-turbo"):
            raise Gone({"error": {"message": "The model has been decommissioned", "code": "model_decommissioned"}}, 400)
        if fields["model"] in _retired_by_openai() or path == "/audio/speech":
            raise Gone({"error": {"message": "The model does not exist", "code": "model_not_found"}}, 404)
        if path == "/chat/completions":
            return self._audio_completion(fields)
        if path == "/audio/transcriptions":
            _as_the_sdk_says(transcription_create_params.TranscriptionCreateParamsBase, fields)
            require(fields["file"][0].endswith((".flac", ".mp3", ".m4a", ".ogg", ".wav", ".webm")), "Invalid format")
            require(("language" if fields["model"] == "gpt-transcribe" else "languages[]") not in fields, "Wrong hint")
            return {"text": "Water the ferns."}
        params = {
            "/images/generations": image_generate_params.ImageGenerateParamsBase,
            "/images/edits": image_edit_params.ImageEditParamsBase,
        }
        _as_the_sdk_says(params[path], fields)
        require(fields["prompt"] and fields["size"] in ("1024x1024", "1536x1024", "1024x1536"), "Invalid size")
        require(path != "/images/edits" or fields["image"][1] == PNG, "Invalid image")
        return {"created": 1, "data": [{"b64_json": base64.b64encode(PNG).decode()}]}

    def _audio_completion(self, fields):
        from openai.types.chat import ChatCompletion, ChatCompletionAudioParam, completion_create_params

        _as_the_sdk_says(completion_create_params.CompletionCreateParamsBase, fields)
        form, forms = fields["audio"]["format"], get_args(get_type_hints(ChatCompletionAudioParam)["format"])
        require(fields["modalities"] == ["text", "audio"] and fields["audio"]["voice"] and form in forms, "No audio")
        sound = base64.b64encode(f"sound as {form}".encode()).decode()
        words = self.improvises or fields["messages"][-1]["content"]
        message = {"role": "assistant", "audio": {"id": "a", "data": sound, "expires_at": 1, "transcript": words}}
        choices = [{"index": 0, "finish_reason": self.finish_reason, "message": message}]
        return ChatCompletion(id="c", object="chat.completion", created=1, model="m", choices=choices).model_dump()

    def compatible(self, path, fields, query):
        from openai.types.audio import SpeechModel, speech_create_params

        _as_the_sdk_says(speech_create_params.SpeechCreateParams, fields)
        require(path == "/audio/speech" and fields["model"] in get_args(SpeechModel), "Unsupported model")
        require(fields["voice"] and 0 < len(fields["input"]) <= 4096, "Invalid input")
        return f"sound as {fields['response_format']}".encode()

    def elevenlabs(self, path, fields, query):
        if path == "/voices":
            if self.voices is None:
                raise Gone({"detail": {"status": "missing_permissions"}}, 401)
            return {"voices": [{"voice_id": id, "category": kind} for id, kind in self.voices.items()]}
        if fields["model_id"].endswith("_v1"):
            raise Gone({"detail": {"status": "model_not_found"}}, 400)
        if path == "/speech-to-text":
            require(fields["model_id"].startswith("scribe") and fields["file"][1], "Invalid request")
            require(fields.keys() <= {"model_id", "file", "language_code"}, "Unknown field")
            return {"language_code": "eng", "text": "Water the ferns.", "words": []}
        require(path.startswith("/text-to-speech/") and fields.keys() == {"text", "model_id"}, "Invalid request")
        self.spoken_by = path.rpartition("/")[2]
        if self.voices.get(self.spoken_by, "premade") == "premade":
            raise Gone({"detail": {"status": "voice_not_found"}}, 404)
        require(query["output_format"] in ("opus_48000_64", "mp3_44100_128", "pcm_24000"), "Invalid output_format")
        return f"sound as {query['output_format']}".encode()

    def fal(self, path, fields, query):
        require(fields["prompt"] and fields["image_size"] in ("square_hd", "landscape_16_9", "portrait_16_9"), "size")
        require(fields["sync_mode"], "The picture would be hosted")
        if path != "/fal-ai/flux-2" + "/edit" * ("image_urls" in fields):
            raise Gone({"detail": "No such application"}, 404)
        return {"images": [{"url": f"data:image/png;base64,{base64.b64encode(PNG).decode()}"}], "seed": 1}


class FakeHomeAssistant(Loopback):
    ENTITIES = {
        "light.counter": {"friendly_name": "Counter", "brightness": 100},
        "switch.kettle": {"friendly_name": "Kettle"},
        "switch.relay_2": {"friendly_name": "Garage door"},
        "cover.study": {"device_class": "blind"},
        "cover.drive": {"device_class": "gate"},
        "lock.front": {},
        "camera.porch": {"access_token": "abc123", "entity_picture": "/api/camera_proxy/camera.porch?token=abc123"},
        "scene.dinner": {"entity_id": ["light.counter"]},
        "scene.arrival": {"entity_id": ["light.counter", "lock.front"]},
    }
    SERVICES = {
        "light": {"turn_on": {"fields": {"transition": {}, "advanced": {"fields": {"flash": {}}}}}},
        "switch": {"turn_on": {"fields": {}}, "turn_off": {"fields": {}}},
        "lock": {"unlock": {"fields": {"code": {}}}},
        "todo": {"get_items": {"fields": {}, "response": {"optional": False}}},
    }

    def __init__(self):
        super().__init__()
        self.calls, self.hang_up = [], False

    def handle(self, exchange):
        if exchange.headers.get("Authorization") != f"Bearer {KEY}":
            return exchange.answer(b"401: Unauthorized", 401)
        states = {id: {"entity_id": id, "state": "on", "attributes": each} for id, each in self.ENTITIES.items()}
        url, body = urlsplit(exchange.path), json.loads(exchange.raw or "{}")
        match exchange.command, *url.path.split("/")[1:]:
            case "GET", "api", "states":
                return exchange.answer(list(states.values()))
            case "GET", "api", "states", id if id in states:
                return exchange.answer(states[id])
            case "GET", "api", "services":
                return exchange.answer([{"domain": name, "services": each} for name, each in self.SERVICES.items()])
            case "POST", "api", "template":
                return exchange.answer(["light.counter"] if body["variables"]["area"] == "kitchen" else [])
            case "POST", "api", "services", domain, service:
                if ("response" in self.SERVICES[domain][service]) != (url.query == "return_response"):
                    return exchange.answer({"message": "Wrong use of return_response."}, 400)
                self.calls.append((domain, service, body))
                if self.hang_up:
                    raise ConnectionAbortedError
                if url.query:
                    return exchange.answer({"changed_states": [], "service_response": {"items": ["Milk"]}})
                return exchange.answer([states[body["entity_id"]]])
        return exchange.answer({"message": "Entity not found."}, 404)
