"""The scripted model of `chat`, with the rules that particular services add to the protocol."""

import json

from tests.fakes.chat import FakeModel, Reply, require


class FakeDeepSeek(FakeModel):
    def check(self, body):
        super().check(body)
        turns = [message for message in body["messages"] if message["role"] == "assistant"]
        whole = "tools" not in body or all(turn.get("reasoning_content") for turn in turns)
        require(whole, "The `reasoning_content` in the thinking mode must be passed back to the API.")


class FakeOpenRouter(FakeModel):
    """The credit must cover the longest reply that could come."""

    affordable = 3395

    def refusal(self, body, tokens):
        if (wanted := body.get("max_tokens", 65_536)) > self.affordable:
            words = "This request requires more credits, or fewer max_tokens. You requested up to "
            words += f"{wanted} tokens, but can only afford {self.affordable}."
            return Reply(status=402, error={"error": {"message": words, "code": 402}})
        return None


class FakeGroq(FakeModel):
    """One request, with its output limit, must fit in a minute's allowance."""

    allowance = 8000

    def refusal(self, body, tokens):
        if (wanted := tokens + body.get("max_tokens", 0)) > self.allowance:
            words = f"Request too large for model `{self.MODEL}` on tokens per minute (TPM): Limit {self.allowance}, "
            words += f"Requested {wanted}, please reduce your message size and try again."
            return Reply(
                status=413, error={"error": {"message": words, "type": "tokens", "code": "rate_limit_exceeded"}}
            )
        return None

    @staticmethod
    def garbled(generation):
        error = {"message": "Failed to parse tool call arguments as JSON", "type": "invalid_request_error"}
        return {"error": {**error, "code": "tool_use_failed", "failed_generation": generation}}


class FakeSchemaChecker(FakeModel):
    """Subclasses write `check_schema`, which sees each schema within the tools' parameters."""

    def check(self, body):
        super().check(body)
        waiting = [tool["function"]["parameters"] for tool in body.get("tools", ())]
        while waiting:
            self.check_schema(schema := waiting.pop())
            waiting += [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
            waiting += [schema["items"]] if "items" in schema else []


class FakeMoonshot(FakeSchemaChecker):
    def check_schema(self, schema):
        problem = "tools.function.parameters is not a valid moonshot flavored json schema, details: "
        require("type" in schema or "anyOf" in schema, f"{problem}type is not defined")
        require("type" not in schema or "anyOf" not in schema, f"{problem}type should be defined in anyOf items")
        require(schema.get("type") != "object" or "required" in schema, f"{problem}required must be an array")


class FakeXai(FakeSchemaChecker):
    def check_schema(self, schema):
        require("/" not in json.dumps(schema.get("enum")), "Invalid arguments passed to the model.")


class FakeLlamaGrammar(FakeSchemaChecker):
    def check_schema(self, schema):
        pattern = schema.get("pattern", "^$")
        anchored = pattern.startswith("^") and pattern.endswith("$")
        require(anchored, "JSON schema conversion failed:\nPattern must start with '^' and end with '$'")
