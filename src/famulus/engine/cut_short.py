"""An auxiliary model's answer that must not be taken as whole."""

from famulus.core.errors import ModelError


class CutShort(ModelError):
    def __init__(self, model: str, text: str) -> None:
        super().__init__("truncated", f"The answer of {model} was cut short by its output limit.")
        self.text = text
        """As far as it came, which is nowhere if thinking used up the limit."""
